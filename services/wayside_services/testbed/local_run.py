"""`wayside run`: a whole fleet on this machine, each service in its own process."""

import json
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.protocol.fleet import Policy
from wayside.protocol.members import REPUTATION
from wayside.task import load_task
from wayside_services import provisioning
from wayside_services.addresses import free_ports, listen
from wayside_services.client import Client, Unreachable
from wayside_services.folders import MemberFolder
from wayside_services.runtime import claim_folder
from wayside_services.testbed.attack_kinds import assign_attacks
from wayside_services.testbed.attacks import spoilt
from wayside_services.testbed.cast import slowness_at
from wayside_services.testbed.plan import Plan
from wayside_services.testbed.processes import Launch, Processes, cores, restore_request, serve

Record = dict[str, Any]

_HOST = "127.0.0.1"
_POLL_S = 0.25
_GATHER_S = 120
_TRAINING_NICENESS = 5
"""RSUs and the REST API then answer at once, however busy the vehicles keep the cores."""
_MOST_ABORTS_IN_A_ROW = 5


@dataclass(frozen=True)
class Observer:
    say: Callable[[str], None]
    on_round: Callable[[Record], None]
    on_progress: Callable[[int, int], None]


def run_fleet(plan: Plan, out: Path, given: Collection[str], observer: Observer) -> Record:
    """`given` names the settings that the user stated; on resuming, the others keep their saved values."""
    fleet = out / "fleet"
    if is_resuming := provisioning.is_founded(fleet):
        plan = plan.resuming(out, given)
    elif taken := [path for path in (out / "model.safetensors", out / "report.json") if path.exists()]:
        raise InputError(
            f"{taken[0]} is not from a fleet's run and would be overwritten; choose another --out"
        )
    policy = Policy(threshold=plan.threshold, scoring=plan.scoring, momentum=plan.momentum)
    provisioning.check_plan(policy, plan.rsus, plan.vehicles)
    claim_folder(out)
    listen(_HOST, plan.port).close()
    task = load_task(plan.task, plan.setup)
    task.check_data()
    for kind in set(assign_attacks(plan.attack, plan.vehicles).values()):
        spoilt(task, kind)  # Refused now, if the task has no frames to spoil.
    if not is_resuming:
        plan.save(out)
        addresses = [f"{_HOST}:{port}" for port in free_ports(plan.rsus)]
        provisioning.found_for_task(fleet, policy, addresses, plan.vehicles, plan.task, task)
    client = Client(f"http://{_HOST}:{plan.port}", MemberFolder(fleet / REPUTATION).token.read_text())
    observer.say(
        f"{'Resuming' if is_resuming else 'Starting'} {plan.vehicles} vehicles and {plan.rsus} RSUs, "
        f"any {plan.threshold} of which recover the model. Dashboard: {client.url}"
    )
    with Processes(out, _launches(plan, fleet)) as processes:
        return _Follower(plan, out, client, processes, observer).follow()


def _launches(plan: Plan, fleet: Path) -> dict[str, Launch]:
    """The cores are divided among the vehicles, so no thread pool spins against another."""
    threads = max(1, cores() // plan.vehicles)
    data = ["--seed", plan.seed, *(["--data", plan.data] if plan.data else [])]
    pace = ["--rounds", plan.rounds, "--gather", plan.vehicles, "--gather-s", _GATHER_S]
    pace += ["--selection", plan.selection, "--cohort", plan.cohort]
    attackers = assign_attacks(plan.attack, plan.vehicles)
    launches = {
        REPUTATION: Launch(
            serve("reputation", fleet / REPUTATION, "--port", plan.port, *pace, *data),
            threads,
            environment={"WAYSIDE_STORE": plan.store} if plan.store else {},
        )
    }
    for number in range(1, plan.rsus + 1):
        launches[f"rsu-{number}"] = Launch(serve("rsu", fleet / f"rsu-{number}"))
    for number, name in enumerate(provisioning.vehicle_names(plan.vehicles), start=1):
        share = [
            "--part",
            f"{number}/{plan.vehicles}",
            "--split",
            plan.split,
            "--model-source",
            plan.model_source,
            "--proximal",
            plan.proximal,
            "--slowness",
            slowness_at(number - 1, plan.vehicles, plan.slowest),
            *(f"--attack={attack}" for attack in plan.attack if number - 1 in attackers),
        ]
        launches[name] = Launch(serve("vehicle", fleet / name, *share, *data), threads, _TRAINING_NICENESS)
    return launches


@dataclass
class _Follower:
    plan: Plan
    out: Path
    client: Client
    processes: Processes
    observer: Observer
    records: list[Record] = field(default_factory=list)
    _down: set[str] = field(default_factory=set)
    _waiting_for: str | None = None
    _first_new_round: int | None = None

    def follow(self) -> Record:
        while True:
            self._tend_processes()
            try:
                if self._poll():
                    return self._save(self.records)
            except Unreachable:
                pass  # The reputation service is starting, or starting again.
            time.sleep(_POLL_S)

    def _tend_processes(self) -> None:
        for name in self.processes.killed():
            self._down.add(name)
            self.observer.say(f"{name} was killed" + ("; starting it again" if name == REPUTATION else ""))
        for name in sorted(self._down):
            # Nothing else could finish the run without the reputation service.
            if name == REPUTATION or restore_request(self.out, name).exists():
                self.processes.start(name)
                restore_request(self.out, name).unlink(missing_ok=True)
                self._down.remove(name)

    def _poll(self) -> bool:
        status = self.client.get("/v1/status")
        if self._first_new_round is None:
            self._first_new_round = status["round"]
            self.plan.save(self.out)  # Only now are changed settings, such as the store, known to work.
        self.observer.on_progress(status["rounds_published"], self.plan.rounds)
        waiting_for = status["reason"] if status["state"] in ("waiting", "paused") else None
        if waiting_for and waiting_for != self._waiting_for and status["round"] > self._first_new_round:
            self.observer.say(f"Waiting: {waiting_for}")
        self._waiting_for = waiting_for
        new = self.client.rounds(offset=len(self.records))
        # Models are scored in order, so one without scores before one with them was skipped.
        settled = max((i + 1 for i, record in enumerate(new) if record["metrics"] is not None), default=0)
        while settled < len(new) and new[settled]["state"] == "aborted":
            settled += 1
        if settled:
            self._save(self.records + new[:settled])
            for record in new[:settled]:
                self.records.append(record)
                self.observer.on_round(record)
            self._check_headway()
        return bool(status["state"] == "finished" and len(self.records) >= status["round"])

    def _check_headway(self) -> None:
        last = self.records[self._first_new_round :][-_MOST_ABORTS_IN_A_ROW:]
        if len(last) == _MOST_ABORTS_IN_A_ROW and all(record["state"] == "aborted" for record in last):
            causes = [last[-1]["reason"], *(f"{name}: {why}" for name, why in last[-1]["rejected"].items())]
            raise InputError(f"{len(last)} rounds in a row were aborted: {'; '.join(causes)}")

    def _save(self, records: list[Record]) -> Record:
        scores = [record["metrics"] for record in records if record["metrics"] is not None]
        names = provisioning.vehicle_names(self.plan.vehicles)
        attackers = [names[place] for place in assign_attacks(self.plan.attack, self.plan.vehicles)]
        report = {"rounds": records, "metrics": scores[-1] if scores else None, "attackers": attackers}
        write_atomically(self.out / "model.safetensors", self.client.request("GET", "/v1/model"))
        write_atomically(self.out / "report.json", json.dumps(report, indent=2).encode() + b"\n")
        return report

"""One simulation: a fleet on a virtual clock, and the faults of a schedule as they strike and heal."""

import dataclasses
import functools
import itertools
import random
from contextlib import ExitStack
from unittest import mock

from tests.simulation.kernel import EPOCH, Clock, Event, Host
from tests.simulation.network import Network
from tests.simulation.referee import LIVENESS_S, Referee, require
from tests.simulation.rsu import RsuDisk, Unit
from tests.simulation.schedule import names
from tests.simulation.service import Service, ServiceDisk
from tests.simulation.vehicle import Vehicle, VehicleDisk
from tests.support.model import first_model
from wayside.protocol import envelope, wire
from wayside.protocol.identity import Trust
from wayside.protocol.ledger import Ledger
from wayside.protocol.members import REPUTATION, enrol_vehicle, found_fleet
from wayside.protocol.pace import Pace

_MOST_VEHICLES = 8


@functools.cache
def _founded(policy, rsus):
    founding = found_fleet(policy, names("address", rsus), first_model(), {}, "simulated", {}, EPOCH)
    vehicles = [
        enrol_vehicle(founding.authority, founding.fleet, name, EPOCH)
        for name in names("vehicle", _MOST_VEHICLES)
    ]
    return founding.fleet, {
        member.name: member for member in (founding.reputation, *founding.rsus, *vehicles)
    }


def _verifying_once():
    """All members check the same signatures. One real check of each halves a schedule's time."""
    verify, passed = wire.verify, {}

    def verify_once(key, *signed):
        if (claim := (id(key), *signed)) not in passed:
            verify(key, *signed)
            passed[claim] = key  # Kept alive, so that no other key takes its id.

    patches = ExitStack()
    for module in (wire, envelope):
        patches.enter_context(mock.patch.object(module, "verify", verify_once))
    return patches


class World:
    def __init__(self, schedule):
        self.schedule, self.pace = schedule, Pace(**{"gather": schedule.vehicles} | schedule.pace)
        self.fleet, self._members = _founded(schedule.policy, schedule.rsus)
        self.clock, self.dice, self.hosts = Clock(), random.Random(schedule.seed), {}
        self.network = Network(self.clock, self.hosts, self.dice)
        self.serial_numbers = itertools.count()
        self._trace, self.struck = [], []
        self.recovery_s = None
        """From the calm until a round that opened in it is published."""
        self._armed, self._in_force = [], []
        self._calm_at = self._below_threshold_since = None
        self._opened_in_calm, self._finished = False, Event()
        self._add(REPUTATION, Service, ServiceDisk.first(self.fleet, first_model()))
        for name in self.fleet.points:
            self._add(name, Unit, RsuDisk(Ledger(trusts_from=0).model_dump_json()))
        for name in names("vehicle", schedule.vehicles):
            self._add(name, Vehicle, VehicleDisk())
        self.referee = Referee(self, self.hosts[REPUTATION].disk)

    def run(self):
        """Raises `Violation` when an invariant breaks."""
        for host in self.hosts.values():
            host.start()
        for fault in self.schedule.faults:
            if fault.step is None:
                self.clock.at(fault.at, functools.partial(self._strike, fault))
            else:
                self._armed.append(fault)
        self.clock.at(self.schedule.calm_at, self._calm)
        with _verifying_once():
            try:
                self.clock.run(until=self._finished)
            finally:
                for host in self.hosts.values():
                    host.kill()
        return self

    @property
    def allowed_s(self):
        """A vehicle that seems alive and never delivers may use up the service's patience in two rounds."""
        is_held_up = any(
            fault.lasts is None and fault.do in ("mute", "cut") and fault.who.startswith("vehicle")
            for fault in self.struck
        )
        return LIVENESS_S + is_held_up * 2 * self.pace.patience_s

    def trace_lines(self):
        return [f"{now:8.3f} {who}: {text}" for now, who, text in self._trace]

    # What the members ask of the world.

    def member(self, host):
        member = self._members[host.name]
        return dataclasses.replace(member, trust=Trust(member.trust.ca))

    def owner_of(self, certificate):
        return next(name for name, member in self._members.items() if member.certificate == certificate)

    def fault(self, kind, host):
        for fault in self._in_force:
            if fault.do == kind and fault.who == host.name:
                return fault
        return None

    def seconds_below_threshold(self):
        return 0 if self._below_threshold_since is None else self.clock.now - self._below_threshold_since

    def log(self, who, text):
        self._trace.append((self.clock.now, who, text))

    def reached(self, host, step, number, detail):
        self.log(host.name, f"{step} (round {number}) {detail}".rstrip())
        for fault in tuple(self._armed):
            if fault.step == step and fault.by in (None, host.name) and number >= fault.round:
                self._armed.remove(fault)
                if fault.at:
                    self.clock.after(fault.at, functools.partial(self._strike, fault))
                else:
                    self._strike(fault)

    def stored(self, entry):
        if (record := entry.record) is not None:
            verdict = (
                f"selected {record.selected}, rejected {list(record.rejected)}, named {record.wrong_rsus}"
            )
            self.log(REPUTATION, f"round {record.number} {record.state}: {record.reason or verdict}")
        self.referee.stored(entry)
        if entry.step == "open" and entry.journal.rounds_published >= self.schedule.calm_after_rounds:
            self._calm()
        if entry.step == "open":
            self._opened_in_calm = self._calm_at is not None
        elif entry.step == "publish" and self._opened_in_calm:
            self.recovery_s = self.clock.now - self._calm_at
            self._finished.set()

    # Faults.

    def _add(self, name, program, disk):
        self.hosts[name] = Host(self, name, program, disk, (self.dice.random() - 0.5) * self.schedule.skew_s)

    def _strike(self, fault):
        if self._calm_at is not None:
            return
        host = self.hosts[fault.who]
        self.log("fault", str(fault))
        self.struck.append(fault)
        self._in_force.append(fault)
        if fault.do in ("kill", "wipe"):
            host.kill()
            self.network.reset(host)
            if fault.do == "wipe":
                host.disk = RsuDisk()
        elif fault.do == "freeze":
            host.freeze()
            self.network.probe_later()
        elif fault.do == "cut":
            self.network.cut(fault.who, fault.others)
        elif fault.do in self.network.weather:
            self.network.weather[fault.do].append(fault.amount)
        if fault.lasts is not None:
            self.clock.after(fault.lasts, functools.partial(self._heal, fault))
        self._take_stock()

    def _heal(self, fault):
        if fault not in self._in_force:
            return
        self.log("healed", str(fault))
        self._in_force.remove(fault)
        if fault.do in ("kill", "wipe"):
            self.hosts[fault.who].start()
        elif fault.do == "freeze":
            self.hosts[fault.who].thaw()
        elif fault.do == "cut":
            self.network.heal(fault.who, fault.others)
        elif fault.do in self.network.weather:
            self.network.weather[fault.do].remove(fault.amount)
        self._take_stock()

    def _take_stock(self):
        service = self.hosts[REPUTATION]
        within_reach = sum(
            host.process is not None and not host.freezes and not self.network.is_cut(service, host)
            for host in map(self.hosts.get, self.fleet.points)
        )
        # A frozen service learns nothing, so its time to notice starts when it thaws.
        if within_reach >= self.fleet.policy.threshold or service.freezes:
            self._below_threshold_since = None
        elif self._below_threshold_since is None:
            self._below_threshold_since = self.clock.now

    def _calm(self):
        if self._calm_at is None:
            self.log("fault", "calm")
            self._calm_at = self.clock.now
            for fault in [fault for fault in self._in_force if fault.lasts is not None]:
                self._heal(fault)
            self.clock.after(self.allowed_s, self._give_up)

    def _give_up(self):
        state = self.hosts[REPUTATION].process.coordinator.state(self.hosts[REPUTATION].now)
        require(False, "liveness", f"no new round in {self.allowed_s:.0f} s of calm; it says {state}")

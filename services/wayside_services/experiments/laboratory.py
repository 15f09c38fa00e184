"""Plays runs, one after another, and scores their models."""

import time
from collections.abc import Callable
from dataclasses import replace

from wayside.checkpoint import Tensors
from wayside.errors import InputError
from wayside.learner import Learner
from wayside.perception.model.network import PerceptionModel
from wayside.perception.predictor import Predictor
from wayside.perception.scoring.evaluate import judge_frames, summarise
from wayside.perception.task import PerceptionTask
from wayside.protocol.fleet import Policy
from wayside.protocol.journal import RoundRecord
from wayside.protocol.members import enrol_vehicle, found_fleet
from wayside.protocol.pace import Pace
from wayside.task import DEFAULT_TASK, Turn
from wayside_services.experiments.memory import Memory, RememberingTrainer
from wayside_services.experiments.runs import Result, Run
from wayside_services.experiments.stage import Actor, Stage
from wayside_services.provisioning import check_plan, vehicle_names
from wayside_services.testbed.attack_kinds import assign_attacks
from wayside_services.testbed.attacks import spoilt, worker_for
from wayside_services.testbed.cast import slowness_at

_RSUS = [f"rsu-{number}:1" for number in range(1, 6)]


class Laboratory:
    def __init__(self, on_round: Callable[[], None]) -> None:
        self._on_round = on_round
        self._cast: Run | None = None
        self._trainers: dict[tuple[int, str | None], RememberingTrainer] = {}
        self._memory = Memory()

    def play(self, run: Run) -> Result:
        if self._cast is None or (run.setup(0), run.proximal) != (self._cast.setup(0), self._cast.proximal):
            self._cast, self._trainers, self._memory = run, {}, Memory()
        names, tasks = vehicle_names(run.vehicles), [self._task(place) for place in range(run.vehicles)]
        model, rounds = (self._alone(run, tasks), []) if run.one_machine else self._together(run)
        learner = self._trainer(0).learner
        learner.load(model)
        assert isinstance(learner.model, PerceptionModel)
        frames = judge_frames(Predictor.of(learner.model), tasks[0].val_frames)
        times = sorted({time for frame in frames if (time := frame.attributes.get("timeofday"))})
        return Result(
            run=run,
            metrics=summarise(frames),
            by_time_of_day={
                time: summarise([frame for frame in frames if frame.attributes.get("timeofday") == time])
                for time in times
            },
            night_vehicles=[
                name
                for name, task in zip(names, tasks, strict=True)
                if any(frame.attributes.get("timeofday") == "night" for frame in task.train_frames)
            ],
            attackers={
                names[place]: kind for place, kind in assign_attacks(run.attacks, run.vehicles).items()
            },
            rounds=rounds,
        )

    def _together(self, run: Run) -> tuple[Tensors, list[RoundRecord]]:
        policy, now = Policy(scoring=run.scoring, momentum=run.momentum), float(int(time.time()))
        check_plan(policy, len(_RSUS), run.vehicles)
        first = Learner(PerceptionTask(run.setup(0)))
        founding = found_fleet(
            policy, _RSUS, first.checkpoint(), first.segments(), DEFAULT_TASK, run.options, now
        )
        attacks = assign_attacks(run.attacks, run.vehicles)
        actors = [
            Actor(
                worker_for(
                    enrol_vehicle(founding.authority, founding.fleet, name, now),
                    place,
                    attacks,
                    self._trainer,
                ),
                training_s=slowness_at(place, run.vehicles, run.slowest),
                declines=place >= run.vehicles - run.absent,
            )
            for place, name in enumerate(vehicle_names(run.vehicles))
        ]
        pace = Pace(run.rounds, selection=run.selection, cohort=run.vehicles)
        stage, records = Stage(founding, actors, first.checkpoint(), pace, run.seed, now), []
        for record in stage.play():
            records.append(record)
            if record.state == "published":
                self._on_round()
            elif len(records) > 2 * run.rounds:
                raise InputError(f"most rounds were aborted: {record.reason}")
        return stage.model.tensors, records

    def _alone(self, run: Run, tasks: list[PerceptionTask]) -> Tensors:
        steps = sum(task.steps for task in tasks)
        task = PerceptionTask(replace(run.setup(0), options=run.options | {"steps": str(steps)}))
        task.train_frames = [frame for each in tasks for frame in each.train_frames]
        model = (learner := Learner(task)).checkpoint().tensors
        for done in range(run.rounds):
            model = learner.train(model, Turn(done, run.rounds, done + 1))
            self._on_round()
        return model

    def _task(self, place: int) -> PerceptionTask:
        task = self._trainer(place).learner.task
        assert isinstance(task, PerceptionTask)
        return task

    def _trainer(self, place: int, attack: str | None = None) -> RememberingTrainer:
        assert self._cast is not None
        if (place, attack) not in self._trainers:
            learner = Learner(spoilt(PerceptionTask(self._cast.setup(place)), attack), self._cast.proximal)
            self._trainers[place, attack] = RememberingTrainer(learner, self._memory)
        return self._trainers[place, attack]

"""A schedule drawn from a seed. Lasting faults spare t RSUs and a cohort, so rounds must go on."""

import random
from typing import get_args

from tests.simulation import rsu, service, vehicle
from tests.simulation.schedule import Fault, Habit, Lie, Schedule, names
from wayside.protocol.fleet import Policy
from wayside.protocol.members import REPUTATION

# (t, J) and how often: large fleets cost the most time.
_SCHEMES = {(2, 2): 2, (2, 3): 14, (3, 3): 2, (3, 4): 6, (3, 5): 22, (4, 5): 2, (4, 6): 1, (4, 7): 1}
_SHORT_DEADLINES = {"upload_s": 12.0, "phase_s": 12.0}


def draw(seed):
    dice = random.Random(f"schedule {seed}")
    ((threshold, rsus),) = dice.choices(list(_SCHEMES), list(_SCHEMES.values()))
    policy = Policy(
        threshold=threshold,
        smallest_cohort=dice.choice([2, 2, 3]),
        publish_unverified=threshold == rsus or dice.random() < 0.85,
    )
    vehicles = policy.smallest_cohort + dice.choice([0, 1, 1, 2])
    author = _Author(dice, policy, names("rsu", rsus), names("vehicle", vehicles))
    faults = author.faults()
    # Only a round that closes without a slow vehicle makes its update stale.
    is_hurried = dice.random() < (0.7 if any(fault.do == "slow" for fault in faults) else 0.15)
    return Schedule(
        seed=seed,
        rsus=rsus,
        vehicles=vehicles,
        policy=policy,
        pace=_SHORT_DEADLINES if is_hurried else {},
        skew_s=dice.choice([0, policy.clock_skew_s]),
        faults=faults,
        calm_after_rounds=max(fault.round for fault in faults),
        calm_at=dice.uniform(12, 35),
    )


class _Author:
    def __init__(self, dice, policy, rsus, vehicles):
        self._dice, self._policy, self._rsus, self._vehicles = dice, policy, rsus, vehicles
        self._steps = {REPUTATION: service.STEPS} | dict.fromkeys(rsus, rsu.STEPS)
        self._steps |= dict.fromkeys(vehicles, vehicle.STEPS)

    def faults(self):
        dice = self._dice
        faults = self._lasting()
        kinds = [self._kill] * 4 + [self._cut] * 2
        kinds += [self._wipe, self._freeze, self._outage, self._weather, self._weather, self._habit]
        faults += [dice.choice(kinds)() for _ in range(dice.randint(2, 7))]
        if dice.random() < 0.3:
            faults.append(Fault(do="pry"))
        if dice.random() < 0.25:
            # A liar can be outvoted for good only while t + 2 answer.
            all_stay = not any(fault.who in self._rsus and fault.lasts is None for fault in faults)
            lasts = None if all_stay and len(self._rsus) >= self._policy.threshold + 2 else 60
            faults.append(Fault(do=dice.choice(get_args(Lie)), who=dice.choice(self._rsus), lasts=lasts))
        return faults

    def _lasting(self):
        dice, faults = self._dice, []
        for name in dice.sample(self._rsus, len(self._rsus) - self._policy.quorum):
            if dice.random() < 0.35:
                make = dice.choice([self._kill, self._kill, self._freeze, self._cut])
                faults.append(make(name).model_copy(update={"lasts": None}))
        for name in dice.sample(self._vehicles, len(self._vehicles) - self._policy.smallest_cohort):
            if dice.random() < 0.45:
                make = dice.choice([self._kill, self._freeze, self._cut, *[self._habit] * 4])
                faults.append(make(name).model_copy(update={"lasts": None}))
        return faults

    def _kill(self, who=None):
        return self._fault("kill", who or self._anyone())

    def _freeze(self, who=None):
        return self._fault("freeze", who or self._anyone())

    def _wipe(self):
        return self._fault("wipe", self._dice.choice(self._rsus))

    def _outage(self):
        return self._fault(self._dice.choice(["store-down", "store-down", "hold"]), REPUTATION)

    def _cut(self, who=None):
        who = who or self._anyone()
        sides = [self._rsus]
        if who in self._rsus:
            sides += [[REPUTATION], self._vehicles, list(self._steps)]
        far = [name for name in self._dice.choice(sides) if name != who]
        return self._fault("cut", who, others=self._dice.choice([far, self._some(far)]))

    def _weather(self):
        do, most = self._dice.choice([("delay", 3.0), ("lose", 0.15), ("duplicate", 0.5)])
        return self._fault(do, REPUTATION, amount=self._dice.uniform(0.2, 1) * most)

    def _habit(self, who=None):
        dice = self._dice
        do = dice.choice(["slow", *get_args(Habit)])
        return Fault(
            do=do,
            who=who or dice.choice(self._vehicles),
            others=self._some(self._rsus) if do == "bad-bundle" else [],
            amount=dice.uniform(8, 18) if do == "slow" else 0,
            lasts=dice.uniform(3, 20),
        )

    def _fault(self, do, who, **details):
        """Most strike at a step, since a round's delicate moments take up little of its time."""
        dice = self._dice
        if dice.random() < 0.3:
            details["at"] = dice.uniform(0, 10)
        else:
            by = dice.choice([who, who, REPUTATION, self._anyone()])
            details |= {"by": by, "step": dice.choice(self._steps[by]), "round": dice.choice([1, 1, 1, 1, 2])}
            details["at"] = dice.choice([0, 0, dice.uniform(0, 0.3)])
        return Fault(do=do, who=who, lasts=dice.uniform(0.05, dice.choice([1, 6, 20])), **details)

    def _anyone(self):
        return self._dice.choice(self._dice.choice([[REPUTATION], self._rsus, self._rsus, self._vehicles]))

    def _some(self, names):
        return self._dice.sample(names, self._dice.randint(1, len(names)))

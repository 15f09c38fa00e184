"""Virtual time, and hosts whose coroutines can be killed or frozen at any `await`."""

import heapq
import itertools
from collections import deque

from wayside.protocol.wire import Refused

EPOCH = 1_800_000_000.0


class Unavailable(Exception):
    """Nobody's fault: try again, or try another RSU."""


class Killed(BaseException):
    """Unwinds the coroutine whose host was killed under it."""


TROUBLE = (Refused, Unavailable)


class Clock:
    def __init__(self):
        self.now = 0.0
        self.ready = deque()
        self._timers = []
        self._order = itertools.count()

    def at(self, time, action):
        heapq.heappush(self._timers, (time, next(self._order), action))

    def after(self, seconds, action):
        self.at(self.now + seconds, action)

    def run(self, until):
        while not until.done:
            if self.ready:
                self.ready.popleft()()
            else:
                self.now, _, action = heapq.heappop(self._timers)
                action()


class Event:
    __slots__ = ("done", "waiters")

    def __init__(self):
        self.done, self.waiters = False, []

    def set(self):
        if not self.done:
            self.done = True
            for waiter in self.waiters:
                waiter()

    def __await__(self):
        if not self.done:
            yield self


class Changes:
    """Take `next` before looking at the state and await it afterwards, so no change is missed between."""

    def __init__(self):
        self.next = Event()

    def notify(self):
        happened, self.next = self.next, Event()
        happened.set()


def first_of(*events):
    either = Event()
    for event in events:
        if event.done:
            return event
        event.waiters.append(either.set)
    return either


class Task(Event):
    """An exception that its coroutine lets out ends the simulation, as it would end a service."""

    __slots__ = ("coroutine", "host")

    def __init__(self, host, coroutine):
        super().__init__()
        self.host, self.coroutine = host, coroutine
        host.tasks[self] = None
        self._wake()

    def cancel(self):
        if not self.done:
            self.host.soon(self.end)

    def end(self):
        self.host.tasks.pop(self, None)
        if not self.coroutine.cr_running:
            self.coroutine.close()
        self.set()

    def _wake(self):
        self.host.soon(self._run)

    def _run(self):
        if self.done:
            return
        if self.host.freezes:
            self._wake()
            return
        try:
            self.coroutine.send(None).waiters.append(self._wake)
        except (StopIteration, Killed):
            self.end()


class Host:
    """A machine. `disk` outlives a kill; `process`, made anew by `program` at each start, does not."""

    def __init__(self, world, name, program, disk, skew):
        self.world, self.clock, self.name, self.disk = world, world.clock, name, disk
        self.process = None
        self.tasks = {}
        self.freezes = 0
        self._kills = 1
        self._program, self._offset = program, EPOCH + skew
        self._frozen_work = []

    @property
    def now(self):
        """This host's own clock."""
        return self._offset + self.clock.now

    def soon(self, action):
        (self._frozen_work if self.freezes else self.clock.ready).append(action)

    def spawn(self, coroutine):
        return Task(self, coroutine)

    def sleep(self, seconds, unless=None):
        alarm = Event()
        self.clock.after(seconds, alarm.set)
        return alarm if unless is None else first_of(unless, alarm)

    def reach(self, step, number, detail=""):
        """A named moment in round `number`, at which a fault may strike this host or another."""
        process = self.process
        self.world.reached(self, step, number, detail)
        if self.process is not process:
            raise Killed

    def start(self):
        """Faults overlap, so a host runs only once every kill has been undone."""
        self._kills -= 1
        if not self._kills:
            self.process = self._program(self)

    def kill(self):
        self._kills += 1
        self.process = None
        while self.tasks:
            next(iter(self.tasks)).end()

    def freeze(self):
        self.freezes += 1

    def thaw(self):
        self.freezes -= 1
        if not self.freezes:
            self.clock.ready.extend(self._frozen_work)
            self._frozen_work.clear()

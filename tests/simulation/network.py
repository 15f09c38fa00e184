"""Calls as gRPC makes them: in order within one call, in any order between calls, and ended by keepalives."""

from collections import Counter, deque

from tests.simulation.kernel import TROUBLE, Event, Unavailable

KEEPALIVE_S = 6.0
_CONNECT_S = 4.0
_LATENCY_S = 0.02
_TRANSFER_S = 0.2
_LATEST_DUPLICATE_S = 8.0


class Call:
    """Runs `callee.process.<method>(call, *arguments)`, which may `send` before it returns."""

    def __init__(self, network, caller, callee, method, arguments):
        self.caller, self.callee = caller, callee
        self.held = []
        """What waits for a cut link to heal."""
        self._network, self._clock = network, network.clock
        self._inbox, self._arrival = deque(), Event()
        self._handler, self._is_over, self._last_arrival = None, False, 0.0
        network.calls[self] = None
        self.carry(lambda: self._accept(method, arguments))
        if network.is_blocked(caller, callee):
            self._clock.after(_CONNECT_S, self.end_if_blocked)

    async def read(self, timeout_s=None):
        if not self._inbox:
            self._arrival = Event()
            if timeout_s is not None:
                self._clock.after(timeout_s, self._arrival.set)
            await self._arrival
        message = self._inbox.popleft() if self._inbox else Unavailable("no answer in time")
        if isinstance(message, Exception):
            raise message
        return message

    def send(self, message):
        self.carry(lambda: self._receive(message))

    def transfer(self):
        """For the handler to await: a body's chunks, which take time and need the link throughout."""
        arrived = Event()
        self.carry(arrived.set, self._network.dice.random() * _TRANSFER_S)
        return arrived

    def hang_up(self):
        if not self._is_over:
            self.carry(self._end)

    def end_if_blocked(self):
        if self._network.is_blocked(self.caller, self.callee):
            self._end()

    def carry(self, arrive, seconds=0.0):
        network = self._network
        if network.happens("lose"):
            arrive = self._end  # TCP hides a lost packet, so a lost message is a lost connection.
        self._last_arrival = max(self._last_arrival, self._clock.now + seconds + network.latency())
        self._clock.at(self._last_arrival, lambda: self.land(arrive))

    def land(self, arrive):
        if self._is_over:
            return
        if self._network.is_cut(self.caller, self.callee):
            self.held.append(arrive)
        else:
            arrive()

    def _accept(self, method, arguments):
        if self.callee.process is None:
            self._end()
        else:
            self._handler = self.callee.spawn(self._serve(getattr(self.callee.process, method), arguments))

    async def _serve(self, handler, arguments):
        try:
            answer = await handler(self, *arguments)
        except TROUBLE as trouble:
            answer = trouble
        self.carry(lambda: self._finish(answer))

    def _receive(self, message):
        self._inbox.append(message)
        self._arrival.set()

    def _end(self):
        self._finish(Unavailable("unreachable"))

    def _finish(self, last_message):
        if not self._is_over:
            self._is_over = True
            del self._network.calls[self]
            self._receive(last_message)
            if self._handler is not None:
                self._handler.cancel()


class Network:
    def __init__(self, clock, hosts, dice):
        self.clock, self.dice = clock, dice
        self.calls = {}
        self.weather = {"delay": [], "lose": [], "duplicate": []}
        """The amounts of the faults in force: seconds at most for a delay, and otherwise a chance."""
        self._hosts, self._cuts = hosts, Counter()

    def open(self, caller, callee, method, *arguments):
        return Call(self, caller, self._hosts[callee], method, arguments)

    async def ask(self, caller, callee, method, *arguments, timeout_s=None):
        if self.happens("duplicate"):
            late = self.dice.random() ** 3 * _LATEST_DUPLICATE_S
            self.clock.after(late, lambda: self.open(caller, callee, method, *arguments))
        call = self.open(caller, callee, method, *arguments)
        try:
            return await call.read(timeout_s)
        finally:
            call.hang_up()

    def happens(self, fault):
        chances = self.weather[fault]
        return bool(chances) and self.dice.random() < max(chances)

    def latency(self):
        return self.dice.random() ** 3 * (_LATENCY_S + sum(self.weather["delay"])) + 0.001

    def is_cut(self, one, other):
        return self._cuts.get((one.name, other.name), 0) > 0

    def is_blocked(self, one, other):
        return one.freezes or other.freezes or self.is_cut(one, other)

    def cut(self, name, others):
        self._cuts.update(_links(name, others))
        self.probe_later()

    def heal(self, name, others):
        self._cuts.subtract(_links(name, others))
        for call in list(self.calls):
            held, call.held = call.held, []
            for arrive in held:
                call.land(arrive)

    def reset(self, host):
        """A killed process's connections close at once, though a cut link hides that too."""
        for call in list(self.calls):
            if host in (call.caller, call.callee):
                call.hang_up()

    def probe_later(self):
        def probe():
            for call in list(self.calls):
                call.end_if_blocked()

        self.clock.after(KEEPALIVE_S, probe)


def _links(name, others):
    return [link for other in others for link in ((name, other), (other, name))]

"""Who is alive, as the RSUs' reports tell it."""

from collections.abc import Iterable

from wayside.protocol.fleet import Fleet


class Presence:
    def __init__(self, fleet: Fleet, vehicle_timeout_s: float, now: float) -> None:
        self.rsus: set[str] = set()
        self.lost: dict[str, str] = {}
        """Why each RSU is out of reach. One that is in neither collection has not been tried yet."""
        self.last_seen: dict[str, float] = {}
        self.via: dict[str, str] = {}
        self._quorum, self._timeout = fleet.policy.quorum, vehicle_timeout_s
        self._quorum_since = now

    @property
    def has_quorum(self) -> bool:
        return len(self.rsus) >= self._quorum

    def heard(self, rsu: str, vehicles: Iterable[str], now: float) -> None:
        if not self.has_quorum:
            self._quorum_since = now
        self.rsus.add(rsu)
        self.lost.pop(rsu, None)
        self.last_seen[rsu] = now
        for vehicle in vehicles:
            self.last_seen[vehicle], self.via[vehicle] = now, rsu

    def lose(self, rsu: str, why: str) -> None:
        self.rsus.discard(rsu)
        self.lost[rsu] = why

    def vehicles(self, now: float) -> set[str]:
        return {vehicle for vehicle in self.via if self._is_heard(vehicle, now)}

    def is_settled(self, now: float) -> bool:
        """Whether silence means anything: after an outage, vehicles need time to find the RSUs."""
        return now - self._quorum_since >= self._timeout

    def is_gone(self, vehicle: str, now: float) -> bool:
        return self.is_settled(now) and not self._is_heard(vehicle, now)

    def _is_heard(self, vehicle: str, now: float) -> bool:
        """A live RSU's last word stands, so a service that was too busy to listen writes nobody off."""
        if (rsu := self.via.get(vehicle)) is None:
            return False
        seen = self.last_seen[vehicle]
        return now - seen < self._timeout or (rsu in self.rsus and seen == self.last_seen[rsu])

"""What the reputation service has yet to hear of a round: each item once, in reports that gRPC takes."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from wayside.proto.v1.round_pb2 import Report

_REPORT_BYTES = 2**20
"""A report takes no further item beyond this. With the largest item it stays far below gRPC's 4 MiB."""


class Backlog:
    """One follower's unsent items."""

    def __init__(self, items: dict[Hashable, Report]) -> None:
        self.items = OrderedDict(items)

    def move_into(self, report: Report) -> Report:
        size = 0
        while self.items and size < _REPORT_BYTES:
            _, item = self.items.popitem(last=False)
            report.MergeFrom(item)
            size += item.ByteSize()
        return report


class News:
    def __init__(self) -> None:
        self.followers: set[Backlog] = set()
        self._items: dict[Hashable, Report] = {}

    def add(self, subject: Hashable, item: Report) -> None:
        """It replaces any earlier item on its subject, so repeating oneself takes no memory."""
        for items in (self._items, *(backlog.items for backlog in self.followers)):
            items[subject] = item

    def clear(self) -> None:
        self._items.clear()
        for backlog in self.followers:
            backlog.items.clear()

    @contextmanager
    def follow(self) -> Iterator[Backlog]:
        """A new follower may have restarted, so it starts with the whole round."""
        self.followers.add(backlog := Backlog(self._items))
        try:
            yield backlog
        finally:
            self.followers.remove(backlog)

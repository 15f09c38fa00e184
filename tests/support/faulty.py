"""A real service that misbehaves on order: OUT NAME -- the service's own arguments.

The order is the text of OUT/NAME.order, which the test may change while the service runs.
"""

import logging
import os
import signal
import sys
from pathlib import Path

import grpc

import wayside_services.cli.main
from wayside.protocol.answers import Answers
from wayside.sharing.field import combine, from_bytes
from wayside_services.rsu.unit import Unit
from wayside_services.testbed.processes import pid_file

out, name, _, *arguments = sys.argv[1:]
order_file = Path(out) / f"{name}.order"


def order():
    return order_file.read_text().split() if order_file.exists() else []


def kill(victim):
    order_file.unlink()
    os.kill(int(pid_file(Path(out), victim).read_text()), signal.SIGKILL)


class KillAtStep(logging.Handler):
    """The service logs each step as it reaches it, and goes no further until this returns."""

    def emit(self, record):
        if record.msg == "step" and order()[:2] == ["kill-at", record.fields["step"]]:
            kill(order()[2])


def lying_sum(self, envelopes, honest=Answers.sum):
    return combine([honest(self, envelopes)], [2 if order() == ["lie", "sum"] else 1])


def lying_sketches(self, request, envelopes, honest=Answers.sketches):
    shares = honest(self, request, envelopes)
    if order() == ["lie", "sketch"]:
        shares[-1].elements = combine([from_bytes(shares[-1].elements)], [2]).tobytes()
    return shares


async def dying_receive(self, held, chunks, honest=Unit.receive):
    async def until_ordered():
        async for chunk in chunks:
            yield chunk
            if not isinstance(chunks, grpc.aio.Call) and order() == ["die-mid-upload"]:
                kill(name)

    await honest(self, held, until_ordered())


logging.getLogger("wayside").addHandler(KillAtStep())
Answers.sum, Answers.sketches, Unit.receive = lying_sum, lying_sketches, dying_receive
sys.argv[1:] = arguments
wayside_services.cli.main.main()

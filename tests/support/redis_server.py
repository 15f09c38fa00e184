"""A real Redis of the test's own."""

import shutil
import socket
import subprocess

import pytest

from tests.support.fleet import eventually
from wayside_services.addresses import free_ports

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


class RedisServer:
    def __init__(self, folder, settings=DURABLE):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        (self.port,) = free_ports(1)
        self.url = f"redis://:secret@127.0.0.1:{self.port}/0"
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        self._command = ["redis-server", *place, "--requirepass", "secret", *settings]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(self._answers, what="Redis answering")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        with socket.socket() as link:
            if link.connect_ex(("127.0.0.1", self.port)):
                return False
            link.sendall(b"AUTH secret\r\nPING\r\n")
            with link.makefile("rb") as answers:
                return [answers.readline(), answers.readline()][1] == b"+PONG\r\n"

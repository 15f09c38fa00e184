"""A fleet with two reputation services, each with a disk of its own, as on two machines."""

import shutil

from tests.support.fleet import ProcessFleet
from wayside_services.addresses import free_ports
from wayside_services.client import Client
from wayside_services.testbed.processes import Launch, serve

SERVICES = ("reputation", "reputation-2")


class StandbyFleet(ProcessFleet):
    def __init__(self, out, store, *, options=(), **plan):
        super().__init__(out, **plan)
        shutil.copytree(self.folder / SERVICES[0], self.folder / SERVICES[1])
        self.clients = {}
        for name, port in zip(SERVICES, free_ports(2), strict=True):
            address = f"127.0.0.1:{port}"
            flags = ["--port", port, "--no-evaluate", "--store", store, "--standby", address, *options]
            self.launches[name] = Launch(serve("reputation", self.folder / name, *flags))
            self.clients[name] = Client(address, self.token)
        self.ask(SERVICES[0])

    def ask(self, name):
        """Send the REST calls to this service from now on."""
        self.client = self.clients[name]

    def last_to_lead(self):
        def took_lease_at(name):
            times = [event["time"] for event in self.events(name) if event["event"] == "started"]
            return max(times, default="")

        return max(SERVICES, key=took_lease_at)

    def roles(self):
        """The leader and the standby."""
        self.until(bool)
        return sorted(SERVICES, key=self.last_to_lead().__ne__)

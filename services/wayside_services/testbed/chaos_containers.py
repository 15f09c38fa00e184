"""The members of one Compose project, as targets of `wayside chaos`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import docker
from docker.errors import APIError, DockerException
from docker.models.containers import Container
from docker.models.networks import Network

from wayside.errors import InputError
from wayside_services.testbed.compose import LINKS_LABEL

_PROJECT, _SERVICE = "com.docker.compose.project", "com.docker.compose.service"
_NETWORK = "com.docker.compose.network"


class ContainerTarget:
    def __init__(self, container: Container, networks: list[Network]) -> None:
        self._container = container
        links = container.labels[LINKS_LABEL].split(",")
        self._links = [network for network in networks if network.attrs["Labels"].get(_NETWORK) in links]

    def is_down(self) -> bool:
        return self._container.status not in ("running", "paused", "restarting")

    def kill(self) -> None:
        if not self.is_down():
            self._container.kill()

    def pause(self) -> None:
        if self._container.status != "paused":
            self._container.pause()

    def cut(self) -> None:
        for network in filter(self._is_on, self._links):
            network.disconnect(self._container)

    def restore(self) -> None:
        for network in self._links:
            if not self._is_on(network):
                # The others find it by its service's name, which Docker forgot with the link.
                network.connect(self._container, aliases=[self._container.labels[_SERVICE]])
        if self._container.status == "paused":
            self._container.unpause()
        elif self.is_down():
            self._container.start()

    def _is_on(self, network: Network) -> bool:
        return network.name in self._container.attrs["NetworkSettings"]["Networks"]


@contextmanager
def project_members(project: str) -> Iterator[dict[str, ContainerTarget]]:
    """Only containers that have both this project's label and Wayside's own."""
    try:
        engine = docker.from_env()
    except DockerException as error:
        raise InputError(f"cannot reach Docker ({error}). For a `wayside run`, give its --out") from None
    with closing(engine):
        try:
            yield _members(engine, project)
        except APIError as error:
            raise InputError(f"Docker refused: {error.explanation}") from None


def _members(engine: docker.DockerClient, project: str) -> dict[str, ContainerTarget]:
    labels = [LINKS_LABEL, "com.docker.compose.oneoff=False"]
    containers = engine.containers.list(all=True, filters={"label": labels}, ignore_removed=True)
    networks = engine.networks.list(filters={"label": f"{_PROJECT}={project}"})
    members = {
        container.labels[_SERVICE]: ContainerTarget(container, networks)
        for container in containers
        if container.labels[_PROJECT] == project
    }
    if not members:
        others = ", ".join(sorted({container.labels[_PROJECT] for container in containers}))
        advice = f"--project can be {others}" if others else "for a `wayside run`, give its --out"
        raise InputError(f"the Compose project {project} has no Wayside containers; {advice}")
    return members

"""Runs rendered pods as local processes, with their commands, variables, mounts and a network address each.

This Python and its packages stand in for the images, and /etc/hosts for the Services.
"""

import base64
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from numba.core.caching import UserProvidedCacheLocator

import wayside.sharing.recovery
import wayside.sharing.summing  # Importing them compiles the kernels that the image would hold.
from tests.kubernetes.chart import CHART, require

_IMAGE = ["/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix, CHART.parents[1]]


def _hold(stack, *command):
    """A process that holds new namespaces until the stack ends. Returns the command that enters them."""
    holder = [*command, "sh", "-c", "echo ready; exec cat"]
    process = stack.enter_context(subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    if not process.stdout.readline():
        pytest.skip("this machine allows no user and network namespaces")
    return process.pid, ["nsenter", "-t", str(process.pid), "--user", "--net", "--preserve-credentials"]


def _ip(enter, *commands):
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Node(ExitStack):
    """Its network is cut off from the machine's."""

    def __init__(self, folder, objects, secrets):
        super().__init__()
        require("bwrap", "unshare", "nsenter", "ip", "redis-server")
        self.folder, self.objects, self.secrets, self.pods = folder, objects, secrets, {}

    def start(self):
        _, enter = _hold(self, "unshare", "--map-root-user", "--net")
        _ip(enter, "link add name switch type bridge", "link set dev switch up")
        for (kind, name), item in self.objects.items():
            for ordinal in range(item["spec"]["replicas"] if kind == "StatefulSet" else 0):
                number = len(self.pods) + 1
                pid, enter_pod = _hold(self, *enter, "unshare", "--net")
                link = f"link add name pod{number} type veth peer name eth0 netns {pid}"
                _ip(enter, link, f"link set dev pod{number} master switch up")
                address = f"10.0.0.{number}"
                _ip(enter_pod, f"addr add {address}/24 dev eth0", "link set eth0 up", "link set lo up")
                folder = self.folder / f"{name}-{ordinal}"
                self.pods[folder.name] = Pod(self, folder, item["spec"], address, enter_pod)
        self._write_hosts()
        kernels = Path(wayside.sharing.__file__)
        cache = self.folder / "numba" / UserProvidedCacheLocator.get_suitable_cache_subpath(str(kernels))
        shutil.copytree(kernels.with_name("__pycache__"), cache)
        for pod in self.pods.values():
            pod.start()

    def _write_hosts(self):
        lines = [
            f"{pod.address} {name}\n"
            for (kind, name), item in self.objects.items()
            for pod in self.pods.values()
            if kind == "Service" and item["spec"]["selector"].items() <= pod.labels.items()
        ]
        (self.folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))


class Pod:
    def __init__(self, node, folder, stateful_set, address, enter):
        self.node, self.folder, self.address, self._enter = node, folder, address, enter
        self.spec, self.labels = (
            stateful_set["template"]["spec"],
            stateful_set["template"]["metadata"]["labels"],
        )
        (self.container,) = self.spec["containers"]
        for volume in self.spec["volumes"] + [
            claim["metadata"] for claim in stateful_set["volumeClaimTemplates"]
        ]:
            (folder / volume["name"]).mkdir(parents=True)
            if "secret" in volume:
                self._project(node.secrets[volume["secret"]["secretName"]], folder / volume["name"])

    def start(self):
        for container in self.spec.get("initContainers", []):
            subprocess.run(self._command(container), check=True)
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(self._command(self.container), stdout=log, stderr=log)
        self.node.callback(self.node.enter_context(self.process).kill)

    def log(self):
        text = (self.folder / "log").read_text()
        assert self.process.poll() is None, f"{self.folder.name} ended: {text}"
        return text

    def run(self, *command, **options):
        """As `kubectl exec` does."""
        return subprocess.run(self._command(self.container, command), capture_output=True, **options)

    def passes(self, probe_name):
        if "exec" in (probe := self.container[probe_name]):
            return self.run(*probe["exec"]["command"]).returncode == 0
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        url = f"http://{self.address}:{ports[probe['httpGet']['port']]}{probe['httpGet']['path']}"
        return self.run("python", "-c", f"import urllib.request as r; r.urlopen({url!r})").returncode == 0

    @staticmethod
    def _project(secret, folder):
        """As a kubelet does: each file is a link into `..data`, and a nested mount point is made ahead."""
        (folder / "state").mkdir()
        (folder / "..data").mkdir()
        for name, content in secret["data"].items():
            (folder / "..data" / name).write_bytes(base64.b64decode(content))
            (folder / name).symlink_to(f"..data/{name}")

    def _command(self, container, instead=None):
        variables = {"PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"}
        variables |= {entry["name"]: entry.get("value", self.address) for entry in container.get("env", [])}
        box = [
            "bwrap",
            "--die-with-parent",
            "--unshare-user",
            "--unshare-pid",
            "--clearenv",
            "--dev",
            "/dev",
            "--proc",
            "/proc",
        ]
        box += ["--uid", self.spec["securityContext"]["runAsUser"]]
        for mount in container["volumeMounts"]:
            box += [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                self.folder / mount["name"],
                mount["mountPath"],
            ]
        for path in _IMAGE:
            box += ["--ro-bind-try", path, path]
        box += ["--ro-bind", self.node.folder / "hosts", "/etc/hosts"]
        box += ["--ro-bind", self.node.folder / "numba", "/home/wayside/numba"]
        if container["securityContext"]["readOnlyRootFilesystem"]:
            box += ["--remount-ro", "/"]
        for name, value in variables.items():
            box += ["--setenv", name, value]
        command = instead or [
            re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], word)
            for word in container["command"] + container.get("args", [])
        ]
        return list(map(str, [*self._enter, *box, "--chdir", "/", *command]))

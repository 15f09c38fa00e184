"""The chart installed by Helm into a real control plane. No container runs: pods are only marked ready."""

from collections import Counter

import pytest

from tests.kubernetes.chart import Release, found, pod_specs, require
from tests.kubernetes.control_plane import control_plane
from tests.support.fleet import eventually

NODES = ("node-1", "node-2", "node-3")
CORE, POLICY = "/api/v1/namespaces/fleet", "/apis/policy/v1/namespaces/fleet"
PODS = 5 + 2 + 1 + 3


class Cluster:
    def __init__(self, api, kubeconfig, release):
        self.api, self.release = api, release
        self.flags = ["--kubeconfig", kubeconfig, "--namespace", "fleet"]

    def create(self, path, name, labels=None, **rest):
        done = self.api.post(path, json={"metadata": {"name": name, "labels": labels}} | rest)
        assert done.is_success, done.text

    def list(self, path):
        return {item["metadata"]["name"]: item for item in self.api.get(path).json()["items"]}

    def helm(self, *arguments, **values):
        done = self.release.helm(*arguments, *self.flags, **values)
        assert done.returncode == 0, done.stderr

    def run_pods(self):
        """As kubelets would, finish deletions and report new pods ready. Returns the pods if all were."""
        pods, is_settled = self.list(f"{CORE}/pods"), True
        for name, pod in pods.items():
            if "deletionTimestamp" in pod["metadata"]:
                self.api.delete(f"{CORE}/pods/{name}", params={"gracePeriodSeconds": 0})
            elif pod["status"]["phase"] == "Running":
                continue
            elif "nodeName" in pod["spec"]:
                pod["status"] |= {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                self.api.put(f"{CORE}/pods/{name}/status", json=pod)
            is_settled = False
        return is_settled and len(pods) == PODS and pods


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require("helm")
    folder = tmp_path_factory.mktemp("cluster")
    with control_plane(folder) as (api, kubeconfig):
        cluster = Cluster(api, kubeconfig, Release(found(folder / "fleet"), folder / "out"))
        cluster.create("/api/v1/namespaces", "fleet", {"pod-security.kubernetes.io/enforce": "restricted"})
        # One node is so large that the scheduler, left alone, would choose it for every RSU.
        for name, cores in zip(NODES, (1000, 8, 8), strict=True):
            room = {"cpu": cores, "memory": f"{2 * cores}Gi", "pods": 110}
            cluster.create("/api/v1/nodes", name, {"kubernetes.io/hostname": name}, status={"capacity": room})
        disk = {
            "capacity": {"storage": "2Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/unused"},
        }
        for number in range(PODS):
            cluster.create("/api/v1/persistentvolumes", f"disk-{number}", spec=disk)
        for secret in cluster.release.secrets.values():
            api.post(f"{CORE}/secrets", json=secret).raise_for_status()
        cluster.helm("install")
        yield cluster


@pytest.fixture
def pods(cluster):
    return eventually(cluster.run_pods, what="every pod running")


def test_pods_pass_the_restricted_standard_and_are_spread_over_the_nodes(pods):
    def per_node(prefix):
        return sorted(
            Counter(pod["spec"]["nodeName"] for name, pod in pods.items() if prefix in name).values()
        )

    assert (per_node("rsu-"), per_node("reputation-")) == ([1, 2, 2], [1, 1])
    for pod in pods.values():
        (container,) = pod["spec"]["containers"]
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert "readinessProbe" in container


def test_evictions_stop_at_t_rsus(cluster, pods):
    def evict(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        return cluster.api.post(f"{CORE}/pods/{name}/eviction", json=eviction).status_code

    def budget():
        return cluster.list(f"{POLICY}/poddisruptionbudgets")["rsus"]["status"]

    eventually(lambda: budget()["currentHealthy"] == 5)
    assert [evict(f"rsu-{number}-0") for number in (1, 2, 3)] == [201, 201, 429]


def test_an_upgrade_replaces_the_reputation_services_one_at_a_time(cluster, pods):
    cluster.helm("upgrade", reputation={"settings": {"rounds": 7}})
    serving = []

    def is_upgraded():
        services = [pod for name, pod in cluster.list(f"{CORE}/pods").items() if "reputation" in name]
        running = [
            pod["spec"]["containers"][0]["env"]
            for pod in services
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]
        serving.append(len(running))
        cluster.run_pods()
        return sum({"name": "WAYSIDE_ROUNDS", "value": "7"} in env for env in running) == 2

    eventually(is_upgraded, what="the upgrade")
    assert min(serving) == 1


def test_the_api_server_takes_every_object_with_every_value_set(cluster, tmp_path):
    placed = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"operator": "Exists"}], "storage": "20Gi"}
    learning = placed | {"data": {"persistentVolumeClaim": {"claimName": "data"}}, "settings": {"seed": 1}}
    service = {"type": "NodePort", "annotations": {"a": "b"}}
    release = Release(found(tmp_path / "fleet", "192.0.2.1:3000{}"), tmp_path / "out", ["vehicle-1"])
    objects = release.render(
        images={"pullSecrets": ["registry"]},
        storageClass="fast",
        rsu=placed | {"onePerNode": True, "updateStrategy": "OnDelete", "service": service},
        reputation=learning | {"allowFrom": [{"namespaceSelector": {}}]},
        vehicle=learning | {"resources": {"limits": {"nvidia.com/gpu": 1}}},
        redis=placed,
    )
    cluster.create("/api/v1/namespaces", "other", {"pod-security.kubernetes.io/warn": "restricted"})
    for (kind, _), item in objects.items():
        group = "api/v1" if kind == "Service" else f"apis/{item['apiVersion']}"
        path = f"/{group}/namespaces/other/{kind.lower().replace('policy', 'policie')}s"
        answer = cluster.api.post(path, json=item, params={"dryRun": "All", "fieldValidation": "Strict"})
        assert (answer.status_code, answer.headers.get("warning")) == (201, None), answer.text
    pods = pod_specs(objects)
    assert pods["rsu-1"]["topologySpreadConstraints"][0]["minDomains"] == 5
    assert {"name": "data", "mountPath": "/data", "readOnly": True} in pods["vehicle-1"]["containers"][0][
        "volumeMounts"
    ]

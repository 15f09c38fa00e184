"""The services, started exactly as the chart says, train."""

import json

from tests.kubernetes.chart import Release
from tests.kubernetes.pods import Node
from tests.support.fleet import eventually
from wayside.protocol.fleet import Policy
from wayside.task import DEFAULT_TASK, TaskSetup, load_task
from wayside_services import provisioning
from wayside_services.folders import MemberFolder


def test_the_rendered_pods_publish_a_round_and_pass_their_probes(tmp_path):
    # Without a margin for clocks, an RSU with a new disk takes part at once.
    policy = Policy(threshold=2, smallest_cohort=2, judges=0, clock_skew_s=0)
    task = load_task(DEFAULT_TASK, TaskSetup({"image_size": "64x64", "steps": "1"}))
    provisioning.found_for_task(
        tmp_path / "fleet", policy, ["rsu-1:7001", "rsu-2:7001"], 2, DEFAULT_TASK, task
    )
    release, service = (
        Release(tmp_path / "fleet", tmp_path / "out"),
        MemberFolder(tmp_path / "fleet/reputation"),
    )
    objects = release.render(reputation={"settings": {"rounds": 1, "evaluate": False}})

    with Node(tmp_path / "node", objects, release.secrets) as node:
        node.start()
        first, second = node.pods["reputation-0"], node.pods["reputation-1"]

        def has_logged(pod, text):
            eventually(lambda: text in {each: each.log() for each in node.pods.values()}[pod], 300, text)

        has_logged(second, "copy the fleet's first-model")
        assert second.passes("readinessProbe")
        copy = "cat > /member/state/first-model.safetensors"
        first.run("sh", "-c", copy, input=service.first_model.read_bytes(), check=True)
        has_logged(first, '"step": "publish"')

        assert [name for name, pod in node.pods.items() if not pod.passes("readinessProbe")] == []
        assert second.passes("livenessProbe")
        assert f"the service at {first.address}:8080 leads" in second.log()
        answer = second.run("wayside", "status", "--json", f"--token={service.token.read_text()}", check=True)
        assert json.loads(answer.stdout).items() >= {"rounds_published": 1, "rsus_alive": 2}.items()
        for path in ("/member/key.pem", "/file"):
            assert b"Read-only" in first.run("touch", path).stderr

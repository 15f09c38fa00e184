"""A real etcd, API server, scheduler and controller manager on loopback. The test plays the kubelets."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.kubernetes.chart import require
from tests.support.fleet import eventually
from wayside.protocol.identity import new_key
from wayside_services.addresses import free_ports

CONTROLLERS = "statefulset,disruption,serviceaccount,persistentvolume-binder"


@contextmanager
def control_plane(folder):
    """Yields a client of the API server, and the path of its kubeconfig."""
    require("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
    store, peer, api = (f"127.0.0.1:{port}" for port in free_ports(3))
    token = secrets.token_hex(16)
    key, trusted, kubeconfig = folder / "key.pem", folder / "apiserver.crt", folder / "kubeconfig"
    key.write_bytes(new_key().private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    access = {
        "clusters": [
            {"name": "test", "cluster": {"server": f"https://{api}", "certificate-authority": str(trusted)}}
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    kubeconfig.touch(0o600)
    kubeconfig.write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test"} | access)
    )
    with ExitStack() as stack:

        def start(program, **options):
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            process = stack.enter_context(subprocess.Popen([program, *flags], stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=f"http://{store}",
            advertise_client_urls=f"http://{store}",
            listen_peer_urls=f"http://{peer}",
            unsafe_no_fsync="true",
        )
        server = start(
            "kube-apiserver",
            etcd_servers=f"http://{store}",
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=api.partition(":")[2],
            endpoint_reconciler_type="none",
            cert_dir=folder,
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            service_account_issuer="https://test.invalid",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.0.0.0/24",
            disable_admission_plugins="TaintNodesByCondition",
        )
        eventually((folder / "apiserver.key").exists, what="the API server's certificate")
        client = httpx.Client(
            base_url=f"https://{api}",
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=trusted),
            trust_env=False,
            timeout=60,
        )

        def is_ready():
            assert server.poll() is None, (folder / "kube-apiserver.log").read_text()[-2000:]
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        stack.enter_context(client)
        eventually(is_ready, what="the API server's readiness")
        shared = {"kubeconfig": kubeconfig, "leader_elect": "false", "secure_port": 0}
        start("kube-scheduler", **shared)
        start(
            "kube-controller-manager",
            controllers=CONTROLLERS,
            pvclaimbinder_sync_period="1s",
            kube_api_qps=500,
            **shared,
        )
        yield client, kubeconfig

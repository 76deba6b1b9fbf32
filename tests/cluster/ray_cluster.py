"""A Ray cluster of the tests' own, with token authentication and nothing that reaches outside."""

import os
import secrets
import socket
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]

_NODE = {"resources": {"TPU": 0}, "object_store_memory": 80 * 2**20}  # a TPU would be looked up in the cloud's metadata
_NOTICE_DEATHS_SOON = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


class Nodes:
    """The head has no CPUs, so all work is on nodes that a test can kill."""

    def __init__(self, cluster):
        self._cluster, self.address = cluster, cluster.address

    def add(self, cpus=1, gpus=0, **environment):
        with mock.patch.dict(os.environ, environment):
            return self._cluster.add_node(num_cpus=cpus, num_gpus=gpus, **_NODE)

    def kill(self, node):
        self._cluster.remove_node(node, allow_graceful=False)

    def kill_all(self):
        for node in list(self._cluster.worker_nodes):
            self.kill(node)


@contextmanager
def running_cluster():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("Ray is started only where there is nothing but loopback. Use tests/cluster/isolated.")
    if "ray" in sys.modules:
        raise RuntimeError("Ray reads its switches when it is imported, so no test may import it at its top.")
    with (
        tempfile.TemporaryDirectory(prefix="ray") as home,  # short, as sockets' paths begin with it
        _stub() as stub,
        mock.patch.dict(os.environ, _environment(home, stub)),
    ):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # without it, the head asks the clouds' metadata

        from ray.cluster_utils import Cluster  # only now, as it reads the environment

        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": _NOTICE_DEATHS_SOON, **_NODE}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            yield Nodes(cluster)
        finally:
            cluster.shutdown()


def _environment(home, stub):
    return {
        "HOME": home,
        "RAY_TMPDIR": home,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it finds its address by way of a public DNS server
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": stub,  # for the notice that they are disabled
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "PYTHONPATH": str(ROOT),
    }


class _Deaf(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def _stub():
    with HTTPServer(("127.0.0.1", 0), _Deaf) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()

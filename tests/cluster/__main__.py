"""Runs a command beside a PostgreSQL server and a Ray cluster of this machine's cores, for benchmarks.

    tests/cluster/isolated python -m tests.cluster python -m benchmarks.soak --db DB --ray RAY

The arguments DB and RAY stand for their addresses.
"""

import os
import subprocess
import sys

from goexplore.workers.pool import worker_count
from tests.cluster.postgres_server import PASSWORD, running_server
from tests.cluster.ray_cluster import running_cluster

with running_server() as server, running_cluster() as nodes:
    nodes.add(cpus=worker_count(None))
    line = [{"DB": server.url, "RAY": nodes.address}.get(each, each) for each in sys.argv[1:]]
    status = subprocess.call(line, env=os.environ | {"PGPASSWORD": PASSWORD})
sys.exit(status)

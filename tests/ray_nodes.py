"""A Ray head and a second node on this machine. `ray start` will not join a node while Ray keeps to loopback.

`cluster_builders` runs this with the environment of `oncorisk.jobs.ray`. The second node runs while the file
`wanted` exists, and is killed outright when it goes; `running` says which is so.
"""

import os
import sys
import time
from pathlib import Path

assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0" and (Path.home() / "ray_bootstrap_config.yaml").exists()

from ray.cluster_utils import Cluster  # noqa: E402

options = {
    "num_cpus": 1,
    "node_ip_address": "127.0.0.1",
    "include_dashboard": False,
    "object_store_memory": 200 << 20,
}
cluster, second = Cluster(), None
cluster.add_node(**options, temp_dir=str(Path("ray").resolve()), ray_client_server_port=int(sys.argv[1]))
while True:
    if Path("wanted").exists() and not second:
        second = cluster.add_node(**options, wait=False)
        Path("running").touch()
    elif second and not Path("wanted").exists():
        cluster.remove_node(second, allow_graceful=False)
        second = None
        Path("running").unlink()
    time.sleep(0.02)

"""Runs a sweep on a two-node Ray cluster and kills one node under it. It refuses to run outside a bare network.

Usage: two_nodes.py SIGNALS WORD... where SIGNALS is the folder through which the environment says how it is doing.
"""

import subprocess
import sys
import time
from pathlib import Path

assert not subprocess.check_output(["ip", "link", "show", "up"]), "run this in a new network namespace"
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

from ray.cluster_utils import Cluster  # noqa: E402

signals, command = Path(sys.argv[1]), [sys.executable, "-P", "-m", "pocketrl", *sys.argv[2:], "--ray"]
nobody = subprocess.run([*command, "127.0.0.1:9"], capture_output=True, text=True)
(signals / "nobody").write_text(f"{nobody.returncode} {nobody.stderr}")

cluster, size = Cluster(), {"num_cpus": 1, "object_store_memory": 80 * 2**20}
cluster.add_node(include_dashboard=False, **size)
doomed = cluster.add_node(**size)
(signals / "doomed").write_text(doomed.node_id)

with (signals / "summary").open("w") as summary, subprocess.Popen([*command, cluster.address], stdout=summary) as sweep:
    while sweep.poll() is None and not (signals / "caught").exists():
        time.sleep(0.05)
    cluster.remove_node(doomed, allow_graceful=False)
sys.exit(sweep.returncode)

"""Runs a batch on a real Ray cluster of two nodes, and takes one node and one layout away part-way."""

import subprocess
import sys
import time
from pathlib import Path

from ray.cluster_utils import Cluster

folder = Path(sys.argv[1])
small = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
try:
    doomed = cluster.add_node(**small)
    options = [
        "-o",
        folder / "out",
        "--ray",
        cluster.address,
        "--size",
        "64",
        "--steps",
        "8",
        "--device",
        "cpu",
    ]
    batch = subprocess.Popen(
        [sys.executable, "-m", "panfusion_backend", "batch", folder / "list.csv", *options]
    )
    while len(list(folder.glob("out/*.exr"))) < 4 and batch.poll() is None:
        time.sleep(0.05)
    (folder / "vanishing.npy").unlink()
    cluster.remove_node(doomed, allow_graceful=False)
    print("killed with", len(list(folder.glob("out/*.exr"))), "delivered", flush=True)
    sys.exit(batch.wait())
finally:
    cluster.shutdown()

"""Sweep on a local Ray instance, then on two nodes that are removed one after the other."""

import os
from pathlib import Path

from scenario import GRID, QUICK, raise_loopback, stored
from support import ENVIRONMENT, command, start, wait_until

HERE = Path.cwd()


def unroutable_packets():
    """How often anything in this namespace has tried to reach another host."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def on_a_local_instance():
    command(HERE, *QUICK, "executor=ray", "workers=2", "study=instance")
    assert unroutable_packets() == 0


def with_workers_that_cannot_start():
    """Each Python that Ray starts as a worker ends at once, as it would without its libraries."""
    Path("broken").mkdir()
    Path("broken/sitecustomize.py").write_text(
        "import os, sys\nif any('default_worker' in word for word in sys.orig_argv): os._exit(1)"
    )
    broken = ENVIRONMENT | {"PYTHONPATH": f"{HERE / 'broken'}:{ENVIRONMENT['PYTHONPATH']}"}
    printed = command(HERE, *QUICK, "executor=ray", "executor.patience=3", status=2, env=broken)
    assert "executor=ray: its workers cannot start" in printed
    assert unroutable_packets() == 0


def on_two_nodes():
    Path("ray_bootstrap_config.yaml").write_text("{}")
    quiet = {
        "HOME": str(HERE),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    for environment in (os.environ, ENVIRONMENT):
        environment.update(quiet)
    del os.environ["PYTHONPATH"]  # The nodes cannot see the user's module.
    from ray.cluster_utils import Cluster

    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False}
    )
    try:
        nodes = [cluster.add_node(num_cpus=1, memory=10**9) for _ in range(2)]
        on_ray = ["executor=ray", f"executor.address='{cluster.address}'"]
        sweep = start(HERE, *GRID, *on_ray, "study=cluster")
        wait_until(lambda: stored("cluster") or sweep.poll() is not None)
        cluster.remove_node(nodes[0], allow_graceful=False)
        assert stored("cluster") < 40
        _, errors = sweep.communicate(timeout=200)
        assert sweep.returncode == 0, errors

        large = ["steps=30000000", "replay.capacity=30000000"]
        printed = command(HERE, *large, *on_ray, "executor.patience=2", status=2)
        assert "no node could take a run for 2 s; it needs a CPU and 2," in printed
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    raise_loopback()
    on_a_local_instance()
    with_workers_that_cannot_start()
    on_two_nodes()

"""Start a Ray instance that contacts no other host. All that we use of Ray's insides is here."""

import logging
import os
import site
from pathlib import Path

import ray
from ray._private import ray_constants

from replay_study.execution.variables import variables_set_to, worker_variables


def start_instance(cpus: int, home: Path) -> None:
    """`home` is an empty folder that outlives the instance.

    Even with usage statistics off, Ray asks the cloud providers' metadata services where it is,
    unless it finds a cluster's config in HOME.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    token = os.environ.get("RAY_AUTH_TOKEN_PATH", home / ".ray" / "auth_token")
    for_tasks = worker_variables() | {"HOME": str(Path.home())}
    for_tasks["RAY_AUTH_TOKEN_PATH"] = str(token)  # Ray leaves it in the HOME that it was given.
    for_ray = {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_prestart_worker_first_driver": "0",  # Else `init` waits for a worker, deaf to Ctrl-C.
        "RAY_enable_worker_prestart": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # Else 127.0.0.1 means the public address.
    }
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with variables_set_to(os.environ | for_ray):
            ray.init(
                "local",
                num_cpus=cpus,
                include_dashboard=False,
                runtime_env={"env_vars": for_tasks},
                logging_level=logging.ERROR,
                _node_ip_address="127.0.0.1",
            )
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before

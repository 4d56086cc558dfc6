"""What it takes to keep Ray on this machine."""

import os
from typing import Any
from unittest import mock

import ray

from afterclick.internals.check import require

_auto_init = require("ray._private.auto_init_hook", "enable_auto_connect")
_constants = require("ray._private.ray_constants", "ENABLE_RAY_CLUSTER")
_node = require("ray._private.node", "Node.start_api_server")


def never_start_implicitly() -> None:
    """Or the next call of a thread that outlives a session would start a Ray open to the network."""
    # Ray reads RAY_ENABLE_AUTO_CONNECT only on import, which may be behind us.
    _auto_init.enable_auto_connect = False


def use_loopback() -> None:
    # Despite its name, this switch works on Linux too. Ray reads it on import, so it reaches only children.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    _constants.ENABLE_RAY_CLUSTER = False


def start_local_cluster(**options: Any) -> None:
    # Without a dashboard, Ray's API server runs only the usage reporter, which asks the cloud metadata
    # addresses where it is even when reports are off. No setting leaves it out.
    with mock.patch.object(_node.Node, "start_api_server"):
        ray.init(
            "local",
            include_dashboard=False,
            # At Ray's low priority for workers, any other busy program would starve training and serving.
            _system_config={"enable_metrics_collection": False, "worker_niceness": 0},
            **options,
        )

"""Patches of Ray Serve's private code, for what it has no setting for."""

import asyncio
from functools import partial
from typing import Any

from ray import serve

from afterclick.internals.check import require

_haproxy = require("ray.serve._private.haproxy", "HAPROXY_CONFIG_TEMPLATE", "start_metrics_wsgi_server")
_replica = require("ray.serve._private.replica", "add_port_to_grpc_server")
_utils = require("ray._private.utils", "detect_fate_sharing_support_linux", "set_kill_on_parent_death_linux")
require("ray.serve._private.handle_options", "InitHandleOptions._run_router_in_separate_loop")
require("ray.serve.handle", "DeploymentHandle._init")

_LOOPBACK = "127.0.0.1"


def stay_on_loopback() -> None:
    """A replica's gRPC port and HAProxy's statistics would otherwise listen on every interface."""
    add_port = _replica.add_port_to_grpc_server
    _replica.add_port_to_grpc_server = lambda server, _: add_port(server, f"{_LOOPBACK}:0")
    _haproxy.start_metrics_wsgi_server = partial(_haproxy.start_metrics_wsgi_server, addr=_LOOPBACK)
    # Without this empty section, HAProxy opens a socket to the machine's DNS server, which it never needs.
    _haproxy.HAPROXY_CONFIG_TEMPLATE += "\nresolvers default\n"


def end_haproxy_with_its_worker() -> None:
    """Ray's own clean-up needs a live worker or raylet, so after a kill -9 HAProxy would keep the port."""
    if _utils.detect_fate_sharing_support_linux():
        spawn = partial(asyncio.create_subprocess_exec, preexec_fn=_utils.set_kill_on_parent_death_linux)
        asyncio.create_subprocess_exec = spawn


def own_deployment() -> Any:
    """A handle on this replica's deployment, which a thread without an event loop can call."""
    here = serve.get_replica_context()
    handle = serve.get_deployment_handle(here.deployment, here.app_name)
    # The router needs a loop of its own. Ray's setting for that holds for the whole cluster, and
    # RAY_SERVE_THROUGHPUT_OPTIMIZED turns it off.
    handle._init(_run_router_in_separate_loop=True)
    return handle

"""The one place that starts or joins Ray, and that keeps the libraries from calling home."""

import ipaddress
import logging
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from afterclick.errors import AfterclickError
from afterclick.settings import Settings

TELEMETRY_OFF = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "GX_ANALYTICS_ENABLED": "False",
    "FEAST_USAGE": "False",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "DO_NOT_TRACK": "1",
}


def keep_local() -> None:
    """Switch off the libraries' usage reports, in child processes too. Call it before importing them."""
    os.environ.update(TELEMETRY_OFF)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@contextmanager
def ray_session(
    settings: Settings, *, cpus: int = 0, show_output: bool = False, for_serve: bool = False
) -> Iterator[str]:
    """Join the cluster at `settings.ray_address`, or else run a private one on loopback. Yields its address.

    A private cluster offers at least `cpus` CPUs and ends with the block, also on Ctrl-C or SIGTERM. A child
    process joins it when given the address as RAY_ADDRESS; the token is already in the environment.
    `show_output` prints what workers print, and `for_serve` prepares them for Ray Serve. Inside another
    session, this one simply shares it.
    """
    keep_local()
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_COLOR_PREFIX", "0")  # Ray would put colour codes into log files
    address = settings.ray_address
    if address is None:
        # A token in the environment, so that Ray writes none into the user's home folder.
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))

    import ray

    # Importing a module of patches checks that this Ray has their names, before anything starts.
    from afterclick.internals import ray_core

    ray_core.never_start_implicitly()
    if address is None or is_loopback(address.rpartition("://")[2].rpartition(":")[0]):
        ray_core.use_loopback()
    options: dict[str, Any] = {"log_to_driver": show_output, "logging_level": logging.ERROR}
    if for_serve:
        import_module("afterclick.internals.ray_serve")
        options["runtime_env"] = {"worker_process_setup_hook": f"{__name__}.{prepare_serve_worker.__name__}"}
    with ExitStack() as stack:
        if not ray.is_initialized():
            callers_handler = signal.getsignal(signal.SIGTERM)
            stack.enter_context(
                _joined(address, options) if address else _private_cluster(settings, cpus, options)
            )
            _unwind_on_sigterm(callers_handler)
        yield address or ray.get_runtime_context().gcs_address


def prepare_serve_worker() -> None:
    """What each worker calls first. Those of a cluster that is on a network are left as they are."""
    import ray

    if is_loopback(ray.util.get_node_ip_address()):
        from afterclick.internals import ray_serve

        ray_serve.stay_on_loopback()
        ray_serve.end_haproxy_with_its_worker()


def _unwind_on_sigterm(callers_handler: Any) -> None:
    """Displace Ray's native handler, which prints a crash report and aborts any clean-up after 3 s."""
    if threading.current_thread() is threading.main_thread():
        exits = signal.getsignal(signal.SIGTERM)  # Ray's Python handler, which raises SystemExit
        signal.signal(signal.SIGTERM, callers_handler if callable(callers_handler) else exits)


@contextmanager
def _joined(address: str, options: dict[str, Any]) -> Iterator[None]:
    import ray

    try:
        ray.init(address, **options)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise AfterclickError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private_cluster(settings: Settings, cpus: int, options: dict[str, Any]) -> Iterator[None]:
    import joblib
    import ray

    from afterclick.internals.ray_core import start_local_cluster

    # Directly under /tmp, because the path of a Unix socket may have only about a hundred characters.
    folder = Path(tempfile.mkdtemp(prefix="afterclick-", dir="/tmp"))
    try:
        # joblib heeds a container's limit. Ray makes a folder inside ours, and opens it to every user.
        with _variable("RAY_TMPDIR", str(folder)):
            start_local_cluster(num_cpus=max(cpus, joblib.cpu_count()), **options)
        yield
    finally:
        processes = _processes_under(folder)
        ray.shutdown()
        _end(processes)
        with suppress(OSError):  # a full disk must not hide the error that it caused
            _keep_logs(folder / "ray/session_latest/logs", settings.home / "logs" / "ray")
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


def _processes_under(folder: Path) -> list[psutil.Process]:
    """The daemons that this process started for the cluster in `folder`, and all that they started."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(str(folder) in argument for argument in child.cmdline()):
                found += [child, *child.children(recursive=True)]
    return found


def _end(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=1)


def _keep_logs(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, dirs_exist_ok=True)

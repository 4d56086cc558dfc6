import subprocess
import sys
from importlib.metadata import version

import pytest

from afterclick.errors import AfterclickError
from afterclick.internals.check import require

# ray.init is replaced, so that a check which came too late would still start nothing.
WITHOUT_A_NAME = """
import pkgutil, sys
import ray
from afterclick.cli.main import main

ray.init = lambda *arguments, **options: sys.exit("Ray was started.")
delattr(pkgutil.resolve_name(sys.argv[1]), sys.argv[2])
sys.argv = ["afterclick", "serve", "--port=0", f"--home={sys.argv[3]}"]
main()
"""
LOADED = """
import importlib, sys

importlib.import_module(f"afterclick.internals.{sys.argv[1]}")
print(*{"kfp", "numba", "ray"} & set(sys.modules))
"""


def test_a_module_with_all_its_names_is_returned():
    assert require("psutil", "Process.children", "cpu_count") is sys.modules["psutil"]


@pytest.mark.parametrize(
    ("module", "name", "gone"),
    [
        ("psutil", "Process._moved", "psutil.Process._moved"),
        ("psutil._moved.inner", "name", "psutil._moved.inner"),
    ],
)
def test_what_is_gone_is_named_with_the_version_that_lacks_it(module, name, gone):
    with pytest.raises(
        AfterclickError, match=f"needs {gone}, which psutil {version('psutil')} does not have"
    ):
        require(module, name)


def test_a_missing_dependency_of_the_module_is_not_blamed_on_its_version(tmp_path, monkeypatch):
    (tmp_path / "needy.py").write_text("import not_installed")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="not_installed"):
        require("needy")


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        ("ray._private.node.Node", "start_api_server"),
        ("ray._private.ray_constants", "ENABLE_RAY_CLUSTER"),
        ("ray.serve._private.replica", "add_port_to_grpc_server"),
    ],
)
def test_ray_is_not_started_if_a_patched_name_is_gone(tmp_path, owner, name):
    command = [sys.executable, "-c", WITHOUT_A_NAME, owner, name, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 1
    assert f"afterclick needs {owner}.{name}, which ray {version('ray')} does not have" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("module", "loaded"),
    [("kfp_local", "kfp"), ("numba_cache", "numba"), ("prometheus", ""), ("ray_core", "ray")],
)
def test_a_module_loads_only_its_own_library(module, loaded):
    assert subprocess.check_output([sys.executable, "-c", LOADED, module], text=True).strip() == loaded

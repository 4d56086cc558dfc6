import os
import subprocess
import sys

import pytest

HELPER = """
from afterclick.features.native.compiled import nested

@nested
def scaled(x):
    return x * {factor}
"""
KERNEL = """
from afterclick.features.native.compiled import compiled
from helper import scaled

@compiled
def kernel(x):
    return scaled(x)

print(kernel(10), "compiled" if kernel.stats.cache_misses else "loaded")
"""


@pytest.fixture
def run(tmp_path):
    def run(factor: int, *wrapper: str) -> str:
        (tmp_path / "helper.py").write_text(HELPER.format(factor=factor))
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [*wrapper, sys.executable, "-B", tmp_path / "kernel.py"]
        return subprocess.check_output(command, env=variables, text=True).strip()

    (tmp_path / "kernel.py").write_text(KERNEL)
    return run


def test_a_kernel_is_compiled_again_only_after_its_helper_changes(run):
    assert [run(2), run(2), run(3)] == ["20 compiled", "20 loaded", "30 compiled"]


def test_a_read_only_cache_is_used_and_what_it_lacks_is_compiled(run, tmp_path):
    # Without this capability, even root is held to a folder's permissions.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    run(2)
    (tmp_path / "cache").chmod(0o555)

    assert [run(2, *unprivileged), run(3, *unprivileged)] == ["20 loaded", "30 compiled"]
    assert len(list((tmp_path / "cache").iterdir())) == 1

"""kfp.local replaces "python3" with its interpreter's path, anywhere in a step's shell command or inputs."""

import shlex
import sys
from contextlib import AbstractContextManager
from unittest import mock

from afterclick.internals.check import require

require("kfp.local.subprocess_task_handler", "replace_python_executable")


def safe_from_replacement(json_text: str) -> str:
    return json_text.replace("python3", r"python\u0033")


def quoted_interpreter() -> AbstractContextManager[object]:
    """The path is pasted in as it is, spaces and all."""
    return mock.patch("sys.executable", shlex.quote(sys.executable))

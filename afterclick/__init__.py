"""afterclick: what to show after a click, and proof that each new model beats the last."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afterclick.config.load import load_config
    from afterclick.config.root import Config
    from afterclick.errors import AfterclickError, InputError
    from afterclick.features.offline.dataset import Dataset
    from afterclick.inference.bundle import Bundle
    from afterclick.models.dpsa import DPSA
    from afterclick.notebook import load_bundle, load_dataset, prepare, save_bundle, score, train
    from afterclick.serving.bulk import recommend

__all__ = [
    "DPSA",
    "AfterclickError",
    "Bundle",
    "Config",
    "Dataset",
    "InputError",
    "load_bundle",
    "load_config",
    "load_dataset",
    "prepare",
    "recommend",
    "save_bundle",
    "score",
    "train",
]

# Imported on first use: the command line comes through here too, and PyTorch and Feast take seconds to load.
_MODULES = {
    "load_config": "config.load",
    "recommend": "serving.bulk",
    "DPSA": "models.dpsa",
    "AfterclickError": "errors",
    "InputError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'notebook')}"), name)


def __dir__() -> list[str]:
    return __all__

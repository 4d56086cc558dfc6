"""From a config to a network."""

from inspect import isabstract
from pkgutil import resolve_name

from afterclick.errors import InputError
from afterclick.models.base import RankingModel
from afterclick.models.config import MODELS, ModelConfig
from afterclick.models.inputs import InputSizes


def model_class(name: str) -> type[RankingModel]:
    """A built-in model, or the class at an import path."""
    try:
        found = resolve_name(MODELS[name].path if name in MODELS else name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the model {name}: {error}. Install its package, or put its folder on PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, RankingModel)):
        raise InputError(f"The model {name} is not a subclass of afterclick.models.base.RankingModel.")
    if isabstract(found):
        raise InputError(f"The model {name} has no predict method.")
    return found


def build_model(config: ModelConfig, sizes: InputSizes) -> RankingModel:
    """A new network, with weights drawn from PyTorch's global generator."""
    return model_class(config.name)(config, sizes)

"""From what `afterclick compare` is asked for to the rows of its table."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import yaml

from afterclick.config.load import load_config
from afterclick.config.root import Config
from afterclick.errors import InputError
from afterclick.evaluation.compare.baselines import BASELINES
from afterclick.models.config import ABLATIONS, ModelConfig


@dataclass(frozen=True)
class Variant:
    name: str
    config: Config
    baseline: str | None = None  # a key of BASELINES, in place of the config's model


def list_variants(
    path: Path,
    overrides: Sequence[str] = (),
    *,
    models: Sequence[str] = (),
    ablations: bool = False,
    sweeps: Sequence[str] = (),
    baselines: bool = True,
) -> list[Variant]:
    """Each model, or else the config's own, at each combination of the swept values; then the baselines."""
    base = load_config(path, overrides)
    wanted = dict.fromkeys(label.strip() for label in models)
    chosen = {label: ModelConfig.named(label, base.model) for label in wanted if label not in BASELINES}
    if not models:
        chosen = {base.model.label: base.model}
    if ablations:
        chosen |= _ablated(chosen)
    variants = [
        Variant(
            " ".join([label, *point]),
            load_config(path, [*overrides, f"model={json.dumps(asdict(model))}", *point]),
        )
        for label, model in chosen.items()
        for point in product(*map(_swept_overrides, sweeps))
    ]
    return variants + [Variant(name, base, name) for name in BASELINES if baselines or name in wanted]


def _ablated(models: dict[str, ModelConfig]) -> dict[str, ModelConfig]:
    duins = {label: model for label, model in models.items() if model.name == "duin"}
    if not duins:
        raise InputError("--ablations are DUIN's. Add duin to --models.")
    return {
        label + variant: ModelConfig.named(model.label + variant, model)
        for label, model in duins.items()
        for variant in ABLATIONS
    }


def _swept_overrides(sweep: str) -> list[str]:
    key, _, text = (part.strip() for part in sweep.partition("="))
    try:
        values = yaml.safe_load(f"[{text}]")
    except yaml.YAMLError:
        values = []
    if not key or not values:
        raise InputError(f"--sweep takes KEY=VALUE,VALUE, such as model.tau=0.05,0.1,0.2, not {sweep!r}.")
    written = (json.dumps(v, separators=(",", ":")) if isinstance(v, list | bool) else v for v in values)
    return list(dict.fromkeys(f"{key}={value}" for value in written))

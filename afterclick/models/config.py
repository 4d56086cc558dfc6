"""Which model to build, and how large. Importing this does not import PyTorch."""

import difflib
import re
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

from afterclick.errors import InputError


class BuiltIn(NamedTuple):
    path: str
    version: int  # raise it when the same settings come to mean another model
    reads_trigger: bool = False  # by design, whatever `model.trigger` says


MODELS = {
    "wdl": BuiltIn("afterclick.models.wdl:WDL", version=1),
    "deepfm": BuiltIn("afterclick.models.deepfm:DeepFM", version=1),
    "din": BuiltIn("afterclick.models.din:DIN", version=1),
    "dien": BuiltIn("afterclick.models.dien:DIEN", version=1),
    "dmin": BuiltIn("afterclick.models.dmin:DMIN", version=1),
    "dmt": BuiltIn("afterclick.models.dmt:DMT", version=1),
    "mmoe": BuiltIn("afterclick.models.mmoe:MMoE", version=1),
    "dihn": BuiltIn("afterclick.models.dihn:DIHN", version=1, reads_trigger=True),
    "dian": BuiltIn("afterclick.models.dian:DIAN", version=1, reads_trigger=True),
    "dei2n": BuiltIn("afterclick.models.dei2n:DEI2N", version=1, reads_trigger=True),
    "duin": BuiltIn("afterclick.models.duin:DUIN", version=1, reads_trigger=True),
}
TRIGGER_MODELS = tuple(name for name, model in MODELS.items() if model.reads_trigger)

# What may follow a model's name, as in `din+trigger+dpsa`, and the setting that each stands for.
VARIANTS: dict[str, tuple[str, object]] = {
    "+trigger": ("trigger", True),
    "+dpsa": ("dpsa", True),
    "+phase1": ("dpsa", "phase1"),
    "+phase2": ("dpsa", "phase2"),
    "-eiem": ("eiem", False),
    "-liem": ("liem", False),
    "-iumm": ("iumm", False),
    "-ssl": ("ssl", False),
    "+sii": ("static_intensity", True),
    "-counts": ("counts", False),
    "+paper": ("preset", "paper"),
}
ABLATIONS = ("-eiem", "-liem", "-iumm", "-ssl", "+sii")


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The numbers that a preset chooses. `ModelConfig` describes each, and can override it."""

    width: int
    heads: int
    head_layers: tuple[int, ...]
    intent_layers: tuple[int, ...]
    attention_layers: tuple[int, ...]
    click_width: int
    explicit_length: int
    signal_width: int
    dropout: float
    id_dropout: float
    tau: float
    gamma: float
    alpha: float


PRESETS = {
    "default": Hyperparameters(
        width=32,
        heads=1,
        head_layers=(128, 64),
        intent_layers=(32, 16),
        attention_layers=(32, 16),
        click_width=16,
        explicit_length=10,
        signal_width=16,
        dropout=0.0,
        id_dropout=0.2,
        tau=0.1,
        gamma=0.5,
        alpha=0.001,
    ),
    "paper": Hyperparameters(
        width=72,
        heads=8,
        head_layers=(200, 80),
        intent_layers=(144, 72),
        attention_layers=(80, 40),
        click_width=144,
        explicit_length=10,
        signal_width=32,
        dropout=0.0,
        id_dropout=0.0,
        tau=0.1,
        gamma=0.5,
        alpha=1.0,
    ),
}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "use_attribute_docstrings": True}

    name: str = "default"
    """A built-in model, or a class of your own as `package.module:Class`. `default` is DUIN with DPSA."""
    dpsa: bool | Literal["phase1", "phase2"] | None = None
    """Add DPSA, or one phase of it. A model that you name has none unless you ask."""
    trigger: bool = False
    """Give the trigger to a model that was designed without one."""
    counts: bool = True
    """Give the model count and recency features beside the ids."""

    eiem: bool = True
    """DUIN's explicit intent module. Without it there is no contrastive loss either."""
    liem: bool = True
    """DUIN's gate over the relation graph."""
    iumm: bool = True
    """DUIN's intent intensity."""
    ssl: bool = True
    """DUIN's contrastive loss."""
    static_intensity: bool = False
    """Train DUIN on the mean intent intensity instead of a sample."""

    preset: Literal["default", "paper"] = "default"
    """Where the settings below come from when you leave them out. `paper` has the published sizes."""
    width: int | None = None
    """Width of an item's embedding: half for its id, half for its attributes."""
    heads: int | None = None
    """Attention heads."""
    head_layers: tuple[int, ...] | None = None
    """Hidden layers of the network that gives the score."""
    intent_layers: tuple[int, ...] | None = None
    """Hidden layers of the intent and interaction networks."""
    attention_layers: tuple[int, ...] | None = None
    """Hidden layers of DIN's attention, wherever it is used."""
    click_width: int | None = None
    """Hidden width of the networks that run on every past click: DPSA's, and each Transformer layer's."""
    explicit_length: int | None = None
    """The most clicks in DUIN's explicit intent sequence."""
    signal_width: int | None = None
    """Width of DPSA's relevance signal."""
    dropout: float | None = None
    """Share of the head's first hidden layer that is dropped in training."""
    id_dropout: float | None = None
    """Share of item and user ids that training treats as unknown."""
    tau: float | None = None
    """Temperature of DUIN's contrastive loss."""
    gamma: float | None = None
    """Chance that a click is dropped from the contrastive loss's second view."""
    alpha: float | None = None
    """Weight of DUIN's contrastive loss."""

    def __post_init__(self) -> None:
        settled = {key: tuple(value) for key, value in asdict(self).items() if isinstance(value, list)}
        self.__dict__.update(settled)  # JSON gives lists, and a config must be hashable
        if self.dpsa is None:
            object.__setattr__(self, "dpsa", self.name == "default")
        if self.name == "default":
            object.__setattr__(self, "name", "duin")
        if self.name in TRIGGER_MODELS:  # they read it anyway, so asking for it makes no other recipe
            object.__setattr__(self, "trigger", False)
        _check_name(self.name)
        if self.dpsa not in (True, False, "phase1", "phase2"):
            raise InputError(f"model.dpsa must be true, false, phase1 or phase2, not {self.dpsa!r}.")
        if self.name in MODELS and self.name != "duin" and (used := self._variants(ABLATIONS)):
            raise InputError(f"model.{VARIANTS[used[0]][0]} is a setting of duin, not of {self.name}.")
        _check_ranges(self.hyperparameters)

    @classmethod
    def named(cls, label: str, base: "ModelConfig | None" = None) -> "ModelConfig":
        """The model that a label such as `din+trigger+dpsa` describes, with `base`'s sizes and counts."""
        name, *variants = re.split(r"(?=[+-])", label.strip())
        for variant in variants:
            if variant not in VARIANTS:
                raise InputError(
                    f"Unknown variant {variant!r} in {label!r}. Choose from {', '.join(VARIANTS)}."
                )
        base = base or cls()
        kept = ("counts", "preset", *asdict(base.hyperparameters))
        settings: dict[str, Any] = {key: getattr(base, key) for key in kept}
        settings.update(VARIANTS[variant] for variant in variants)
        if "+dpsa" in variants or {"+phase1", "+phase2"} <= set(variants):
            settings["dpsa"] = True
        return cls(name=name, **settings)

    @property
    def label(self) -> str:
        """A short name for comparisons, which `named` reads back."""
        return self.name + "".join(self._variants(tuple(VARIANTS)))

    @property
    def title(self) -> str:
        """The label for people, to whom `din-counts` would read as DIN with counts."""
        variants = self._variants(tuple(VARIANTS))
        title = self.name + "".join(variant for variant in variants if variant.startswith("+"))
        removed = [variant[1:] for variant in variants if variant.startswith("-")]
        return f"{title} without {' or '.join(removed)}" if removed else title

    @property
    def hyperparameters(self) -> Hyperparameters:
        """The preset's numbers, with those that this config gives in their place."""
        if self.preset not in PRESETS:
            raise InputError(f"model.preset is {self.preset!r}. Choose from {', '.join(PRESETS)}.")
        hparams = {key: getattr(self, key) for key in asdict(PRESETS[self.preset])}
        return replace(
            PRESETS[self.preset], **{key: value for key, value in hparams.items() if value is not None}
        )

    def pinned(self) -> "ModelConfig":
        """The same model with every number spelled out, so that saved weights outlive a change of preset."""
        return replace(self, **asdict(self.hyperparameters))

    def _variants(self, among: tuple[str, ...]) -> list[str]:
        return [variant for variant in among if getattr(self, VARIANTS[variant][0]) == VARIANTS[variant][1]]


def _check_name(name: str) -> None:
    if name not in MODELS and not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        nearest = difflib.get_close_matches(name.lower(), MODELS, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(
            f"Unknown model {name!r}.{hint} Choose from {', '.join(MODELS)}, "
            "or name a class of your own as package.module:Class."
        )


def _check_ranges(hparams: Hyperparameters) -> None:
    def require(key: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"model.{key} must be {expected}, not {getattr(hparams, key)}.")

    for key in ("width", "heads", "click_width", "explicit_length", "signal_width", "tau"):
        require(key, 0 < getattr(hparams, key) < float("inf"), "above 0")
    for key in ("head_layers", "intent_layers", "attention_layers"):
        require(key, min(getattr(hparams, key), default=0) > 0, "one or more widths above 0")
    for key in ("dropout", "id_dropout"):
        require(key, 0 <= getattr(hparams, key) < 1, "at least 0 and below 1")
    require("gamma", 0 <= hparams.gamma <= 1, "between 0 and 1")
    require("alpha", 0 <= hparams.alpha < float("inf"), "at least 0")
    divides = hparams.width % 4 == 0 and hparams.width % hparams.heads == 0
    require("width", divides, f"a multiple of 4 and of model.heads ({hparams.heads})")

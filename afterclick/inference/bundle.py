"""Model bundles: immutable folders of weights, vocabulary and JSON, with checksums and no pickle.

PyTorch is imported only to save or load a model, so that commands which handle bundles start quickly.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from afterclick.errors import AfterclickError
from afterclick.features.spec import FeatureSpec
from afterclick.settings import Settings
from afterclick.storage import Location

if TYPE_CHECKING:
    from afterclick.inference.ranker import Ranker

FORMAT = 2  # 1 had a fixed set of dense features, and no retriever

_MANIFEST, _INFO, _ENCODER, _WEIGHTS = "manifest.json", "info.json", "encoder.bin", "weights.safetensors"
_ONNX = "network.onnx"  # empty for a network that was not exported
_RETRIEVER = "retriever.arrow"
_SALES = "sales.arrow"  # only where the objective is purchases or GMV
_FILES = (_INFO, _ENCODER, _WEIGHTS, _ONNX, _RETRIEVER, _SALES)
_OPTIONAL = (_RETRIEVER, _SALES)
_JUDGED = "judged"  # a folder with a second bundle: see `Bundle.judged`


class BundleError(AfterclickError):
    """A bundle is missing, damaged, or of a format that this version cannot read."""

    @classmethod
    def about(cls, location: Location, fault: str) -> "BundleError":
        return cls(f"Bundle {location.name} cannot be used: {fault}.")


class CurvePoint(TypedDict):
    epoch: float
    train_loss: float | None
    validation_auc: float | None
    validation_loss: float | None
    list_loss: NotRequired[float | None]  # on retrieved lists of the validation split
    seconds: float
    diagnostics: dict[str, float]  # means of what the model reports, such as its intent variance


class WarmUpRequest(TypedDict):
    trigger_id: str | None
    candidates: list[str]


class FeatureHistogram(TypedDict):
    edges: list[float]
    shares: list[float]


@dataclass(frozen=True, kw_only=True)
class BundleInfo:
    recipe: str  # the name of the settings and code versions that it was trained with
    label: str  # the model's name, for people
    spec: FeatureSpec
    model: dict[str, Any]
    train: dict[str, Any]
    calibrated: bool
    fingerprint: str  # of the log that it learnt from
    trained_until: int  # it has seen no label from this instant on, in training or in validation
    metrics: dict[str, Any] = field(default_factory=dict)
    curve: list[CurvePoint] = field(default_factory=list, repr=False)
    warm_up: list[WarmUpRequest] = field(default_factory=list, repr=False)  # from the log, without user ids
    # Each dense feature's distribution in validation, against which drift is measured.
    profile: dict[str, FeatureHistogram] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Bundle:
    ranker: "Ranker" = field(repr=False)
    info: BundleInfo
    # If the model was refit on its whole log, this is the model from before the refit, which the gate tests.
    # `load_bundle` leaves it out: load `judged_part(location)` to get it.
    judged: "Bundle | None" = field(default=None, repr=False)


def bundle_location(settings: Settings, version: str) -> Location:
    return Location(settings.storage_url) / "bundles" / version


def judged_part(location: Location) -> Location:
    """The bundle that a gate judges, now and in later runs: the weights that never saw their test window."""
    return location / _JUDGED if is_complete(location / _JUDGED) else location


def save_bundle(bundle: Bundle, location: Location) -> None:
    import safetensors.torch

    ranker, info = bundle.ranker, bundle.info
    if bundle.judged:
        save_bundle(bundle.judged, location / _JUDGED)
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.contiguous().clone() for name, tensor in ranker.network.state_dict().items()}
    files = {
        _INFO: _to_json(info, ranker.offset),
        _ENCODER: ranker.encoder.to_bytes(),
        _WEIGHTS: safetensors.torch.save(tensors),
        _ONNX: ranker.onnx or b"",
        _RETRIEVER: ranker.retriever.to_bytes() if ranker.retriever else b"",
    }
    _write(files | ({_SALES: ranker.sales.to_bytes()} if ranker.sales else {}), location)


def load_bundle(location: Location) -> Bundle:
    import safetensors.torch

    from afterclick.features.encoding.encoder import Encoder
    from afterclick.inference.ranker import Ranker
    from afterclick.models.config import ModelConfig
    from afterclick.models.registry import build_model
    from afterclick.objective.sales import SalesModel
    from afterclick.retrieval.retriever import Retriever

    files = _read(location, *_FILES)
    info, offset = _from_json(files[_INFO], location)
    try:
        config, encoder = ModelConfig(**info.model), Encoder.from_bytes(files[_ENCODER])
        network = build_model(config, encoder.sizes)
        network.load_state_dict(safetensors.torch.load(files[_WEIGHTS]))
        network.eval()
    except Exception as error:  # a user's own model class can fail in any way
        raise BundleError.about(location, f"its model does not load ({error})") from error
    ranker = Ranker(
        spec=info.spec,
        encoder=encoder,
        network=network,
        offset=offset,
        calibrated=info.calibrated,
        retriever=Retriever.from_bytes(files[_RETRIEVER]) if files.get(_RETRIEVER) else None,
        sales=SalesModel.from_bytes(files[_SALES]) if _SALES in files else None,
        onnx=files[_ONNX] or None,
    )
    return Bundle(ranker, info)


def read_info(location: Location) -> BundleInfo:
    return _from_json(_read(location, _INFO)[_INFO], location)[0]


def publish_bundle(
    source: Location, target: Location, metrics: dict[str, Any] | None = None, *, onnx: bytes | None = None
) -> BundleInfo:
    """Copy a bundle, checking it on the way, and add what its evaluation found, or its exported network."""
    if judged_part(source) != source:
        publish_bundle(source / _JUDGED, target / _JUDGED, metrics, onnx=onnx)
    files = {_RETRIEVER: b""} | _read(source, *_FILES) | ({_ONNX: onnx} if onnx else {})
    info, offset = _from_json(files[_INFO], source)
    info = replace(info, metrics=info.metrics | (metrics or {}))
    _write(files | {_INFO: _to_json(info, offset)}, target)
    return info


def is_complete(location: Location) -> bool:
    return (location / _MANIFEST).exists()


def _to_json(info: BundleInfo, offset: float) -> bytes:
    return json.dumps({**asdict(info), "offset": offset}, allow_nan=False).encode()


def _from_json(content: bytes, location: Location) -> tuple[BundleInfo, float]:
    """The info, and the offset that calibrates the ranker's click logits."""
    try:
        fields = json.loads(content)
        offset, spec = fields.pop("offset"), FeatureSpec(**fields.pop("spec"))
        return BundleInfo(spec=spec, **fields), offset
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise BundleError.about(location, f"{_INFO} is malformed ({error})") from error


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(files: dict[str, bytes], location: Location) -> None:
    manifest = {"format": FORMAT, "sha256": {name: _checksum(content) for name, content in files.items()}}
    if is_complete(location):
        if (location / _MANIFEST).read_json() == manifest:
            return  # a retried step
        raise AfterclickError(f"Bundle {location.name} already exists, and a bundle is never overwritten.")
    for name, content in files.items():
        (location / name).write_bytes(content)
    # The manifest goes last: until it is there, the folder is not a bundle.
    (location / _MANIFEST).write_json(manifest)


def _read(location: Location, *names: str) -> dict[str, bytes]:
    """These files, once each is known to be what was saved."""

    def content_of(name: str) -> bytes:
        try:
            return (location / name).read_bytes()
        except FileNotFoundError as error:
            raise BundleError.about(location, f"{name} is missing") from error

    try:
        manifest = json.loads(content_of(_MANIFEST))
        if manifest["format"] > FORMAT:
            fault = f"it has format {manifest['format']}, and this afterclick reads up to {FORMAT}"
            raise BundleError.about(location, fault)
        stored = [name for name in names if name not in _OPTIONAL or name in manifest["sha256"]]
        checksums = {name: manifest["sha256"][name] for name in stored}
    except (ValueError, TypeError, KeyError) as error:
        raise BundleError.about(location, f"{_MANIFEST} is malformed") from error
    files = {name: content_of(name) for name in checksums}
    for name, content in files.items():
        if _checksum(content) != checksums[name]:
            raise BundleError.about(location, f"{name} is truncated or altered")
    return files

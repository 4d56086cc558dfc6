"""What the ranker learns from, in a scratch folder that every worker reads."""

from dataclasses import dataclass, replace
from typing import Self

from afterclick.features.offline.dataset import Dataset, Shard
from afterclick.features.table import Features
from afterclick.retrieval.retriever import Retriever
from afterclick.storage import Location

HELD_BACK, EXAMPLES = "held_back", "examples"


@dataclass(frozen=True)
class PiecedShard(Shard):
    """Each stage adds its own pieces, so that a shard spans them all while only one is in memory."""

    pieces: int

    def features(self) -> Features:
        return Features.joined([Features.load(self.location / f"{n}.arrow") for n in range(self.pieces)])


@dataclass(frozen=True)
class RankerData:
    """All its features have retrieval's scores."""

    held_back: Dataset  # the data set's own requests after the training split
    examples: Dataset  # real requests, and lists. Sampled requests stand in where there are no lists
    folder: Location

    @classmethod
    def open(cls, dataset: Dataset, folder: Location) -> Self | None:
        """None until it is whole."""
        if not (folder / "shards.json").exists():
            return None
        records = (folder / "shards.json").read_json()
        held_back, examples = (
            tuple(PiecedShard(folder / kind / name, *about) for name, about in records[kind].items())
            for kind in (HELD_BACK, EXAMPLES)
        )
        return cls(replace(dataset, all_shards=held_back), replace(dataset, all_shards=examples), folder)

    def retriever(self, *, refit: bool) -> Retriever:
        """One that has learnt from all before the test split, or with `refit` from everything."""
        return Retriever.from_bytes(_retriever_file(self.folder, refit).read_bytes())


class RankerDataWriter:
    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._shards: dict[str, dict[str, tuple[str, int, int, int]]] = {HELD_BACK: {}, EXAMPLES: {}}

    def add(self, kind: str, split: str, shard: str, piece: Features) -> None:
        if piece.requests:
            name = f"{split}-{shard}"
            _, requests, impressions, pieces = self._shards[kind].get(name, (split, 0, 0, 0))
            piece.save(self._folder / kind / name / f"{pieces}.arrow")
            self._shards[kind][name] = (
                split,
                requests + piece.requests,
                impressions + len(piece.items),
                pieces + 1,
            )

    def add_retriever(self, retriever: Retriever, *, refit: bool) -> None:
        _retriever_file(self._folder, refit).write_bytes(retriever.to_bytes())

    def finish(self) -> None:
        (self._folder / "shards.json").write_json(self._shards)


def _retriever_file(folder: Location, refit: bool) -> Location:
    return folder / f"{'refit' if refit else 'judged'}-retriever.arrow"

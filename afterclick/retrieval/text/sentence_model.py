"""A sentence-embedding model: fetched for training, and then carried in the bundle."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from afterclick.errors import InputError
from afterclick.features.native.compiled import Array

_MOST_TOKENS = 128  # of a text; the time to embed one grows with its length


class SentenceModel:
    def __init__(self, name_or_folder: str, device: str = "cpu") -> None:
        from afterclick.runtime import keep_local  # late: training imports without the rest of the stack

        keep_local()
        try:
            from sentence_transformers import SentenceTransformer  # late: it is optional, and slow to import
        except ModuleNotFoundError:
            raise InputError("retrieval.text_model needs: pip install 'afterclick[text]'") from None
        try:
            is_folder = Path(name_or_folder).is_dir()
            self._model: Any = SentenceTransformer(name_or_folder, device=device, local_files_only=is_folder)
        except (OSError, ValueError) as error:
            raise InputError(f"retrieval.text_model: cannot load {name_or_folder}. {error}") from None
        self._model.max_seq_length = min(self._model.max_seq_length or _MOST_TOKENS, _MOST_TOKENS)

    def embed(self, texts: Sequence[str]) -> Array:
        vectors = self._model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)

    def files(self) -> dict[str, Array]:
        """The bytes of each of its files, by path. The weights are in safetensors."""
        with tempfile.TemporaryDirectory() as folder:
            self._model.save(folder, create_model_card=False)
            paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
            return {path.relative_to(folder).as_posix(): np.fromfile(path, np.uint8) for path in paths}

    @classmethod
    def of_files(cls, files: Mapping[str, Array]) -> "SentenceModel":
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, name).resolve()
                if not path.is_relative_to(Path(folder).resolve()):
                    raise InputError(f"The bundle's text model names a file outside itself: {name}.")
                path.parent.mkdir(parents=True, exist_ok=True)
                content.tofile(path)
            return cls(folder)

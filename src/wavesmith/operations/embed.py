"""`embed`: an .npz file with the arrays `ids` and `embeddings`."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wavesmith.inference.execution import FileWriter, Plan, Written
from wavesmith.inference.npz import add_array, array_header
from wavesmith.inference.store import Store
from wavesmith.tasks.speaker.model import SpeakerModel


def plan(model: SpeakerModel, inputs: Sequence[str | Path], out: Path, options: Mapping[str, Any]) -> Plan:
    work = model._embedding

    def fill(file: BinaryIO, store: Store) -> Written:
        """An array's header states its shape, which a first pass finds."""
        count = 0
        longest = 1
        for item, _ in store.results():
            count += 1
            longest = max(longest, len(item.id))
        id_type = np.dtype(f"<U{longest}")
        ids = (np.array(item.id, id_type).tobytes() for item, _ in store.results())
        vectors = (vector.astype("<f4").tobytes() for _, vector in work.results(store))
        size = len(next(work.results(store))[1])
        with zipfile.ZipFile(file, "w") as archive:
            add_array(archive, "ids", [array_header(id_type, (count,))], ids)
            add_array(archive, "embeddings", [array_header(np.dtype("<f4"), (count, size))], vectors)
        return Written(count, "embeddings")

    return work.plan(inputs, FileWriter(out, fill), options.get("channel"))

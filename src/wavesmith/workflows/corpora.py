"""`inspect` and `prepare`: what a corpus holds, and packing it."""

from pathlib import Path
from typing import Any

from wavesmith.data.corpus import load_corpus, scan_corpus
from wavesmith.data.prepared import shard_store, write_index
from wavesmith.data.recording import Listing, ReadOptions
from wavesmith.data.summary import summarise


def inspect(data: Path, options: ReadOptions) -> dict[str, Any]:
    return summarise(scan_corpus(data, options))


def prepare(data: Path, out: Path, options: ReadOptions) -> dict[str, Any]:
    store = shard_store(data, out)
    corpus = load_corpus(data, options, cache=lambda _: store)
    listing = Listing(
        corpus.source,
        corpus.recordings,
        corpus.problems,
        corpus.label_order,
        corpus.from_folders,
        list(corpus.warnings),
    )
    write_index(out, listing, corpus.files)
    return summarise(corpus)

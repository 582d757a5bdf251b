"""`inspect` and `prepare`: what a corpus holds, and packing it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from wavesmith.audio.decode import check_rate
from wavesmith.data.annotations import has_label_files, read_annotations
from wavesmith.data.bandwidth import lost_energy_warnings, suitable_rate
from wavesmith.data.corpus import Corpus, load_corpus, scan_corpus
from wavesmith.data.prepared import is_prepared, prepared_rate, shard_store, write_index
from wavesmith.data.recording import Listing, ReadOptions
from wavesmith.data.summary import CorpusSummary, summarise
from wavesmith.settings import AUTO


def inspect(data: Path, options: ReadOptions) -> CorpusSummary:
    if is_prepared(data):
        options = replace(options, sample_rate=prepared_rate(data))
    if not has_label_files(data):
        return summarise(_with_energy_warnings(scan_corpus(data, options)))
    read = read_annotations(data, options)
    events = Counter(mark.name for marks in read.marks.values() for mark in marks)
    summary = summarise(_with_energy_warnings(scan_corpus(read.listing, options)))
    return summary | {"unlabelled": 0, "events": dict(events.most_common())}


def prepare(data: Path, out: Path, options: ReadOptions, sample_rate: int | str) -> CorpusSummary:
    rate = suitable_rate(data, options) if sample_rate == AUTO else check_rate(sample_rate)
    store = shard_store(data, out, rate)
    corpus = _with_energy_warnings(
        load_corpus(
            data, replace(options, sample_rate=rate, keep_cells=True, labels="as_written"), cache=lambda *_: store
        )
    )
    listing = Listing(
        corpus.source,
        corpus.recordings,
        corpus.problems,
        corpus.label_order,
        corpus.from_folders,
        list(corpus.warnings),
    )
    write_index(out, listing, corpus.files, rate)
    return summarise(corpus)


def _with_energy_warnings(corpus: Corpus) -> Corpus:
    return replace(corpus, warnings=[*lost_energy_warnings(corpus), *corpus.warnings])

"""The work on which an exported model of a user's own task is compared with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavesmith.inference.inputs import clips_of, synthetic_clips
from wavesmith.inference.loaded_model import parity_corpus
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.runtime import ParityCheck, Runtime
from wavesmith.models.store import SavedModel

_MOST_CLIPS = 300


@contextmanager
def parity_check(saved: SavedModel, data: Path | None) -> Iterator[ParityCheck]:
    with parity_corpus(saved.card, data) as corpus:

        def run(runtime: Runtime) -> None:
            pipeline = mean_pipeline(runtime, saved.card.preprocessing["window_seconds"], saved.card.sample_rate)
            pipeline.run(clips_of(corpus.sample(_MOST_CLIPS)) if corpus else synthetic_clips())

        yield ParityCheck("loss", False, run)

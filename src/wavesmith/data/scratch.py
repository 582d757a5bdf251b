"""A cache that lasts for one command, so that testing a model leaves no copy of the recordings behind."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from wavesmith.audio.decode import MIN_SECONDS
from wavesmith.data.cache import AudioCache
from wavesmith.data.cache_users import acquired, cache_root
from wavesmith.data.corpus import Corpus, load_corpus
from wavesmith.data.recording import Listing, ReadOptions

_HELD = ".held"


@contextmanager
def scratch_corpus(
    source: str | Path | Listing,
    options: ReadOptions | None = None,
    reuse: bool = False,
    min_seconds: float = MIN_SECONDS,
) -> Iterator[Corpus]:
    """With `reuse`, data that training has decoded already is taken from there."""
    options = options or ReadOptions()
    place = source.source if isinstance(source, Listing) else Path(source)
    if reuse and AudioCache(place, options.sample_rate).folder.is_dir():
        yield load_corpus(source, options, min_seconds=min_seconds)
        return
    remove_abandoned_scratch()
    folder = cache_root() / "scratch" / uuid.uuid4().hex
    lock = acquired(folder / _HELD)
    try:
        yield load_corpus(
            source, options, min_seconds=min_seconds, cache=lambda path, rate: AudioCache(path, rate, folder / "audio")
        )
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned_scratch() -> None:
    """A command that was killed no longer holds its lock."""
    for audio in (cache_root() / "scratch").glob("*/audio"):
        with suppress(Timeout, OSError), FileLock(audio.parent / _HELD, blocking=False):
            shutil.rmtree(audio.parent, ignore_errors=True)

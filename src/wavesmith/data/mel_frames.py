"""Real-Time-Voice-Cloning's preprocessed folders: SPEAKER/NAME.npy mel frames, listed in SPEAKER/_sources.txt.

Offsets and lengths count the samples that the frames stand for, so splits and trials treat them as audio.
"""

from pathlib import Path, PureWindowsPath

import numpy as np

from wavesmith.data.cache import AudioCache, CachedFile
from wavesmith.data.corpus import Corpus, usable
from wavesmith.data.recording import Problem, Recording
from wavesmith.digests import digest
from wavesmith.files import read_text

BANDS = 40
HOP = 160
_SOURCES = "_sources.txt"


class _FrameFiles(AudioCache):
    """The files need no decoding, so they are read where they are."""

    def samples(self, file: CachedFile) -> np.ndarray:
        return np.load(file.shard, mmap_mode="r")[file.offset // HOP :][: file.length // HOP]


class FrameCorpus(Corpus):
    """Its samples are (frames, bands)."""

    def random_crops(self, indices: np.ndarray, length: int, random: np.random.Generator) -> np.ndarray:
        frames = length // HOP + 1
        starts = random.integers(np.maximum(self.lengths[indices] // HOP - frames, 0) + 1)
        crops = (self.samples(index)[start : start + frames] for index, start in zip(indices, starts, strict=True))
        return np.array([np.resize(crop, (frames, BANDS)) for crop in crops], np.float32)


def holds_frames(source: Path) -> bool:
    return any(source.glob(f"*/{_SOURCES}"))


def load_frames(source: Path) -> Corpus:
    recordings = []
    files = []
    problems = []
    for folder in sorted(listing.parent for listing in source.glob(f"*/{_SOURCES}")):
        origins = dict(line.strip().partition(",")[::2] for line in read_text(folder / _SOURCES).splitlines())
        for name in sorted(origins.keys() - {""}):
            path = folder / name
            identity = f"{folder.name}/{name}"
            try:
                frames = np.load(path)
                if frames.ndim != 2 or frames.shape[1] != BANDS or len(frames) < 4 or not np.isfinite(frames).all():
                    raise ValueError(f"expected finite frames x {BANDS}, and found {frames.shape}")
            except (OSError, ValueError, EOFError) as error:
                problems.append(Problem(identity, "broken", f"holds no mel frames: {error}"))
                continue
            session = PureWindowsPath(origins[name]).parent.name  # this kind of path splits at either slash
            recordings.append(Recording(identity, str(path), speaker=folder.name, session=session))
            files.append(CachedFile("", str(path), length=len(frames) * HOP, digest=digest(frames.tobytes())))
    return usable(FrameCorpus(source, recordings, files, problems, [], _FrameFiles(source)))

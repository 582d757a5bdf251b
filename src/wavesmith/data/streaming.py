"""Audio that is decoded each time it is needed, for corpora whose cache would not fit the disk."""

from collections.abc import Sequence

import numpy as np

from wavesmith.audio.seeking import seek_span
from wavesmith.data.cache import AudioCache, CachedFile, Change, stamp_of
from wavesmith.data.recording import open_track, path_of
from wavesmith.errors import WavesmithError


class StreamedAudio(AudioCache):
    """Only each file's length and digest are kept. A file's `shard` is its own path."""

    keeps_samples = False
    version = AudioCache.version + 1
    """Lengths that were stored without an origin would never seek."""

    def update(self, tracks: Sequence[str]) -> dict[str, CachedFile]:
        return {track: file._replace(shard=track, offset=0) for track, file in super().update(tracks).items()}

    def samples(self, file: CachedFile) -> np.ndarray:
        return self._decode_span(file, 0, file.length)

    def read_into(self, out: np.ndarray, file: CachedFile, start: int) -> int:
        samples = self._decode_span(file, start, len(out))
        out[: len(samples)] = samples
        return len(samples)

    def _decode_span(self, file: CachedFile, start: int, count: int) -> np.ndarray:
        if stamp_of(file.shard) != file.stamp:
            raise WavesmithError(f"{path_of(file.shard)}: changed or vanished during the run. Put it back, and resume.")
        end = file.offset + min(start + count, file.length)
        return seek_span(open_track(file.shard, self.rate), file.origin, file.offset + start, end)

    def derive(self, shard: str, files: Sequence[CachedFile], change: Change) -> list[CachedFile]:
        raise WavesmithError("--stream cannot cut pauses out of recordings. Set speech.trim=false, or use the cache.")

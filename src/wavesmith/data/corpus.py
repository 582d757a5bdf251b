"""A listing joined to its decoded samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wavesmith.audio.clips import damage_notices
from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE, check_band, is_silent
from wavesmith.console import warn
from wavesmith.data.cache import AudioCache, CachedFile, Change
from wavesmith.data.formats.manifests import refuse_columns
from wavesmith.data.names import with_clean_names
from wavesmith.data.prepared import is_prepared, read_index
from wavesmith.data.recording import Listing, Problem, ReadOptions, Recording, collector_paused, path_of
from wavesmith.data.sources import list_recordings, parts_in, rows_of_part
from wavesmith.digests import digest
from wavesmith.errors import AudioError, WavesmithError

_END_SLACK_SECONDS = 0.5
_MOST_WARNINGS_SHOWN = 10


@dataclass(frozen=True)
class Corpus:
    """Usable recordings, and a record of those that were not."""

    source: Path
    recordings: list[Recording]
    files: list[CachedFile]
    """For each recording, where its own samples are: a segment's offset and length are applied."""
    problems: list[Problem]
    label_order: list[str]
    cache: AudioCache
    from_folders: bool = False
    warnings: Sequence[str] = ()
    """Of how the source was read."""
    parts: frozenset[str] = frozenset()
    """Those that the source has, if it comes divided."""
    lost_sound: Sequence[str] = ()
    """A warning, if it was looked for, and much lies above what this rate holds."""
    least_rate: int | None = None
    """What a model of it needs of a recording, if that was measured."""

    def __len__(self) -> int:
        return len(self.recordings)

    @property
    def rate(self) -> int:
        return self.cache.rate

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([file.length for file in self.files], dtype=np.int64)

    @property
    def seconds(self) -> float:
        return int(self.lengths.sum()) / self.rate

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the audio, labels or order, but not when the data moves."""
        pairs = zip(self.recordings, self.files, strict=True)
        rows = [(r.label, r.speaker, r.session, r.start, r.end, file.digest) for r, file in pairs]
        return digest(ascii((self.label_order, rows)).encode())

    def samples(self, index: int) -> np.ndarray:
        return self.cache.samples(self.files[index])

    def read_into(self, out: np.ndarray, index: int, start: int) -> int:
        return self.cache.read_into(out, self.files[index], start)

    def random_crops(self, indices: np.ndarray, length: int, random: np.random.Generator) -> np.ndarray:
        """(len(indices), length) samples. A recording that is too short is repeated."""
        starts = random.integers(np.maximum(self.lengths[indices] - length, 0) + 1)
        crops = np.empty((len(indices), length), SAMPLE_TYPE)
        for crop, index, start in zip(crops, indices.tolist(), starts.tolist(), strict=True):
            count = self.read_into(crop, index, start)
            if count < length:
                crop[count:] = np.resize(crop[:count], length - count)
        return crops

    def select(self, indices: Iterable[int]) -> "Corpus":
        chosen = list(indices)
        return replace(self, recordings=[self.recordings[i] for i in chosen], files=[self.files[i] for i in chosen])

    def segments(self, rows: Sequence[int], spans: Sequence[Sequence[int]]) -> "Corpus":
        """A recording for each of these rows, from the first sample of its span to the end of that."""
        recordings = []
        files = []
        for row, (first, end) in zip(rows, spans, strict=True):
            recording = self.recordings[row]
            file = self.files[row]
            if end - first < file.length:
                origin = recording.span(file.source_rate, self.rate)[0]
                start = (origin + first) / self.rate
                stop = (origin + end) / self.rate
                name = f"{recording.id}#{start:.2f}-{stop:.2f}"
                recording = recording._replace(id=name, start=start, end=stop, in_samples=False)
            recordings.append(recording)
            files.append(file._replace(offset=file.offset + first, length=end - first))
        return replace(self, recordings=recordings, files=files)

    def joined(self, other: "Corpus") -> "Corpus":
        """With the cached recordings of another source, whose ids gain its name. The caller keeps `other` alive."""
        recordings = [recording._replace(id=f"{other.source.name}: {recording.id}") for recording in other.recordings]
        files = [file._replace(shard=str(other.cache.folder.resolve() / file.shard)) for file in other.files]
        return replace(self, recordings=self.recordings + recordings, files=self.files + files)

    def changed(self, kind: str, change: Change) -> "Corpus":
        """With each recording's samples changed. `kind` names the change in the cache."""
        return replace(self, files=self.cache.derive(f"{kind}/{self.fingerprint}", self.files, change))

    def sample(self, most: int) -> "Corpus":
        """At most this many recordings, always the same ones."""
        return self.select(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

    def recorded_at(self, least_rate: int) -> "Corpus":
        """Without the recordings of lower rates, which join the problems."""
        narrow = {}
        for row, file in enumerate(self.files):
            try:
                check_band(row, file.source_rate, least_rate)
            except AudioError as error:
                narrow[row] = Problem(self.recordings[row].id, error.kind, error.cause, self.recordings[row].label)
        if not narrow:
            return self
        wide = self.select(row for row in range(len(self)) if row not in narrow)
        return replace(wide, problems=[*self.problems, *narrow.values()])

    def labelled(self, field: str) -> "Corpus":
        """Leave out, and report, the recordings whose `label` or `speaker` is empty."""
        kept = [index for index, recording in enumerate(self.recordings) if getattr(recording, field)]
        remedy = (
            f"Put each in a {field.upper()} folder, or give a manifest with a column named {field}. "
            "--label-column chooses another."
        )
        if not kept:
            raise WavesmithError(f"{self.source}: the recordings have no {field}. {remedy}")
        loose = [Problem(r.id, "unlabelled", f"has no {field}") for r in self.recordings if not getattr(r, field)]
        if loose:
            warn(f"{self.source}: {describe_problems(loose)}\n{remedy}")
        return replace(self.select(kept), problems=self.problems + loose)

    def content_keys(self) -> list[str]:
        """Equal for recordings with identical audio."""
        rows = zip(self.recordings, self.files, strict=True)
        return [content_key(file.digest, recording.start, file.length) for recording, file in rows]

    def duplicates(self) -> list[list[int]]:
        """Each set of recordings with identical audio."""
        sets = defaultdict(list)
        for index, key in enumerate(self.content_keys()):
            sets[key].append(index)
        return [indices for indices in sets.values() if len(indices) > 1]

    def ordered(self, labels: Iterable[str]) -> list[str]:
        """The distinct labels: in the order of the data's own label file, then sorted."""
        position = {label: index for index, label in enumerate(self.label_order)}
        return sorted(set(labels), key=lambda label: (position.get(label, len(position)), label))


def content_key(file_digest: str, start: float, length: int) -> str:
    return f"{file_digest}:{start}:{length}"


def scan_corpus(
    source: str | Path | Listing,
    options: ReadOptions | None = None,
    *,
    min_seconds: float = MIN_SECONDS,
    cache: Callable[[Path, int], AudioCache] = AudioCache,
) -> Corpus:
    """List and decode DATA, and sort the usable recordings from the rest."""
    options = options or ReadOptions()
    with collector_paused():
        files = None
        if isinstance(source, Listing):
            listing = source
        elif is_prepared(Path(source)):
            refuse_columns(Path(source), options)
            listing, files = read_index(Path(source), options.sample_rate, options.sensor_scale)
            listing = with_clean_names(listing, options)
        else:
            listing = list_recordings(source, options)
        parts = frozenset(parts_in(listing))
        rows = rows_of_part(listing, options.part)
        if rows is not None:
            listing = replace(listing, recordings=[listing.recordings[row] for row in rows])
            files = files and [files[row] for row in rows]
        store = (cache if files is None else AudioCache)(listing.source, options.sample_rate)
        if files is None:
            listing = replace(listing, recordings=[r.as_read(options.sensor_scale) for r in listing.recordings])
            listing, files = _usable_part(listing, store, min_seconds)
        if options.legacy_split:
            files = [file._replace(source_digest="") for file in files]
    corpus = Corpus(
        listing.source,
        listing.recordings,
        files,
        listing.problems,
        listing.label_order,
        store,
        listing.from_folders,
        listing.warnings,
        parts,
    )
    return corpus.recorded_at(options.least_rate)


def load_corpus(
    source: str | Path | Listing,
    options: ReadOptions | None = None,
    *,
    min_seconds: float = MIN_SECONDS,
    cache: Callable[[Path, int], AudioCache] = AudioCache,
) -> Corpus:
    return usable(scan_corpus(source, options, min_seconds=min_seconds, cache=cache))


def _usable_part(listing: Listing, cache: AudioCache, min_seconds: float) -> tuple[Listing, list[CachedFile]]:
    cached = cache.update([recording.track for recording in listing.recordings])
    recordings = []
    files = []
    problems = list(listing.problems)
    for recording in listing.recordings:
        try:
            file = _segment(recording, cached[recording.track], cache.rate)
            if file.length < min_seconds * cache.rate:
                raise too_short(recording, min_seconds)
            if file.is_silent or (recording.is_segment and cache.keeps_samples and is_silent(cache.samples(file))):
                raise AudioError(recording.id, "silent", "is silent")
        except AudioError as error:
            problems.append(Problem(recording.id, error.kind, error.cause, recording.label))
        else:
            recordings.append(recording)
            files.append(file)
    damage = [n for track, file in cached.items() if file.warning for n in damage_notices(path_of(track), file.warning)]
    return replace(listing, recordings=recordings, problems=problems, warnings=[*listing.warnings, *damage]), files


def too_short(recording: Recording, min_seconds: float) -> AudioError:
    unit = ", with its start and end read as samples" if recording.in_samples and recording.is_segment else ""
    return AudioError(recording.id, "short", f"is shorter than {min_seconds} s{unit}")


def usable(corpus: Corpus) -> Corpus:
    """Warn of what was left out, and fail if that is everything."""
    source = corpus.source
    warn(*corpus.warnings[:_MOST_WARNINGS_SHOWN])
    if len(corpus.warnings) > _MOST_WARNINGS_SHOWN:
        warn(f"{source}: and {len(corpus.warnings) - _MOST_WARNINGS_SHOWN:,} more. `wavesmith inspect` lists them all.")
    if not corpus.recordings:
        raise WavesmithError(f"{source}: no recording can be used. {describe_problems(corpus.problems)}")
    if corpus.problems:
        warn(f"{source}: {describe_problems(corpus.problems)}")
    return corpus


def describe_problems(problems: Sequence[Problem], most: int = 10) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(p.kind for p in problems).most_common())
    lines = [f"{len(problems)} left out ({kinds}):", *(f"{p.id}: {p.cause}" for p in problems[:most])]
    if len(problems) > most:
        lines.append("... `wavesmith inspect` lists them all.")
    return "\n  ".join(lines)


def _segment(recording: Recording, file: CachedFile, rate: int) -> CachedFile:
    if file.problem:
        raise AudioError(recording.id, file.problem_kind, file.problem)
    if not recording.is_segment:
        return file
    samples = segment_slice(recording, file.length, file.source_rate, rate)
    return file._replace(offset=file.offset + samples.start, length=samples.stop - samples.start)


def segment_slice(recording: Recording, length: int, source_rate: int, rate: int = SAMPLE_RATE) -> slice:
    """Where a recording lies in its decoded track, which has `length` samples."""
    start, end = recording.span(source_rate, rate)
    end = length if end is None else end
    if start >= length or end > length + _END_SLACK_SECONDS * rate:
        unit = "samples" if recording.in_samples else "seconds"
        cause = f"its segment, read as {unit}, runs past the end of the file, at {length / rate:.2f} s"
        raise AudioError(recording.id, "broken", cause)
    return slice(start, min(end, length))

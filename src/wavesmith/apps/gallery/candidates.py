"""What is to be enrolled: each recording, with the name of who speaks."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from wavesmith.apps.gallery.sources import file_digest
from wavesmith.apps.gallery.turns import list_confirmed, list_turns, rttm_files, without_overlaps
from wavesmith.apps.gallery.voices import Voices
from wavesmith.data.cache import CachedFile
from wavesmith.data.corpus import describe_problems
from wavesmith.data.formats.confirmed import is_reviewed_table
from wavesmith.data.formats.manifests import refuse_columns
from wavesmith.data.formats.source_paths import recording_at
from wavesmith.data.names import name_key, tidy
from wavesmith.data.prepared import is_prepared, read_index
from wavesmith.data.recording import Listing, Problem, ReadOptions, Recording
from wavesmith.data.sources import list_recordings, rows_of_part
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.work import Findings
from wavesmith.notices import Notice, as_notice

_OUR_LABEL = re.compile(r"speaker[0-9]+")
_DIARIZERS_LABEL = re.compile(r"(speaker|spkr?|talker|voice|guest)[_-]?([0-9]+|[a-z])|unknown|<na>")
_SHORTEST_TURN_SECONDS = 0.5


class Candidate(NamedTuple):
    recording: Recording
    packed: CachedFile | None = None
    """Where its samples are, if it is in a prepared corpus."""


def checked_name(name: str) -> str:
    if not (isinstance(name, str) and tidy(name) and tidy(name).isprintable()):
        raise WavesmithError(f"{name!r}: a name must be printable text, and not blank.")
    if _OUR_LABEL.fullmatch(name_key(name)):
        raise WavesmithError(f"{name}: is an anonymous label, which `diarize` gives to anyone. Give the person's name.")
    return tidy(name)


def list_candidates(
    data: Path, options: ReadOptions, name: str | None, known: Collection[str], findings: Findings
) -> list[Candidate]:
    """`known` are the names in the gallery."""
    files: Sequence[CachedFile | None] = ()
    unknown: list[Recording] = []
    rttms = rttm_files(data)
    if name is not None and rttms == [data]:
        raise WavesmithError(f"--name gives every clip one name, and {data} has a name for each turn. Leave it out.")
    if is_prepared(data):
        refuse_columns(data, options)
        listing, files = read_index(data, options.sample_rate)
    elif rttms and name is None:
        refuse_columns(data, options)
        listing = list_turns(data, rttms, known)
    elif is_reviewed_table(data) and not (options.label_column or options.group_column):
        listing, unknown = list_confirmed(data)
    else:
        listing = list_recordings(data, options)
    findings.problems += listing.problems
    findings.notices += [as_notice(warning, "listing") for warning in listing.warnings]
    recordings = _named(listing, name)
    if not files:
        recordings = list(without_overlaps(recordings, unknown))
        files = [None] * len(recordings)
    candidates = [Candidate(recordings[row], files[row]) for row in rows_of_part(listing, "train") or range(len(files))]
    candidates = _without_anonymous(data, candidates, findings)
    candidates = _kept(candidates, findings, "unlabelled", "has no speaker", lambda turn: not turn.speaker)
    cause = f"has less than {_SHORTEST_TURN_SECONDS} s in which nobody else speaks"
    return _kept(candidates, findings, "short", cause, _is_brief)


def candidates_from(voices: Voices, findings: Findings) -> list[Candidate]:
    """Another gallery's clips, from those of its sources that are as they were."""
    counts = Counter(voices.ids)
    digests: dict[str, int] = {}
    candidates = []
    for row, (speaker, clip, source) in enumerate(zip(voices.speakers, voices.ids, voices.sources, strict=True)):
        recording = recording_at(source)._replace(id=clip if counts[clip] == 1 else f"{speaker}/{clip}")
        if source and recording.path not in digests:
            digests[recording.path] = file_digest(recording.path)
        if not source:
            findings.problems.append(Problem(recording.id, "missing", "has no recorded source"))
        elif digests[recording.path] != voices.footprints[row, 1]:
            findings.problems.append(Problem(recording.id, "missing", f"{recording.path} is gone, or has changed"))
        else:
            candidates.append(Candidate(recording._replace(speaker=speaker)))
    return candidates


def _named(listing: Listing, name: str | None) -> list[Recording]:
    recordings = [r._replace(speaker=name or r.speaker or r.label) for r in listing.recordings]
    if not recordings:
        raise WavesmithError(f"{listing.source}: no recording can be used. {describe_problems(listing.problems)}")
    if not any(recording.speaker for recording in recordings):
        raise WavesmithError(
            f"{listing.source}: does not say who speaks. Put each person's clips in a NAME folder, give a manifest "
            "with a column named speaker, or give --name."
        )
    speakers = {recording.speaker for recording in listing.recordings if recording.is_segment} - {""}
    if name and len(speakers) > 1:
        raise WavesmithError(
            f"--name gives every clip one name, and {listing.source} has turns of {some_of(sorted(speakers))}. "
            "Write the names into it, and leave --name out."
        )
    return recordings


def _without_anonymous(data: Path, candidates: list[Candidate], findings: Findings) -> list[Candidate]:
    named = [candidate for candidate in candidates if not _is_anonymous(candidate.recording)]
    labels = sorted({recording.speaker for recording, _ in candidates if _is_anonymous(recording)})
    cause = f"{some_of(labels)}: such labels are anonymous, so give these people names"
    if not any(recording.speaker for recording, _ in named):
        raise WavesmithError(f"{data}: names nobody. It has {cause}.")
    if labels:
        count = len(candidates) - len(named)
        findings.notices.append(Notice("anonymous", f"{data}: left out {count:,} clip(s) of {cause}."))
    return named


def _is_anonymous(recording: Recording) -> bool:
    """A label such as spk01 is anonymous in a table of turns. For whole files, it is a corpus's id of one person."""
    pattern = _DIARIZERS_LABEL if recording.is_segment else _OUR_LABEL
    return bool(pattern.fullmatch(name_key(recording.speaker)))


def _is_brief(turn: Recording) -> bool:
    if turn.end is None:
        return False
    return turn.end - turn.start < (1 if turn.in_samples else _SHORTEST_TURN_SECONDS)


def _kept(
    candidates: list[Candidate], findings: Findings, kind: str, cause: str, is_faulty: Callable[[Recording], bool]
) -> list[Candidate]:
    findings.problems += [Problem(recording.id, kind, cause) for recording, _ in candidates if is_faulty(recording)]
    return [candidate for candidate in candidates if not is_faulty(candidate.recording)]

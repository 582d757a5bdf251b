"""The group of each clip: the subject or source that a split keeps whole. It is kept in `speaker`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.name_fields import NO_FIELD, find_field, value_of
from wavesmith.data.recording import Recording
from wavesmith.errors import WavesmithError, some_of
from wavesmith.metrics.caveats import NO_GROUPS
from wavesmith.notices import Notice
from wavesmith.settings import AUTO
from wavesmith.text import amount_of

_FEW_GROUPS = 5


def with_groups(corpus: Corpus, pattern: str | None = None, field: str = NO_FIELD, strict: bool = True) -> Corpus:
    """A group comes from the pattern, else the manifest, else a folder under the label's, else the name's field."""
    found = _matched(pattern, corpus.recordings) if pattern else [""] * len(corpus)
    missed = [recording.id for recording, group in zip(corpus.recordings, found, strict=True) if not group]
    if pattern and strict and missed:
        raise WavesmithError(f"The group pattern {pattern} finds nothing in {some_of(missed, 3)}")
    recordings = []
    for recording, group in zip(corpus.recordings, found, strict=True):
        group = group or recording.speaker or (recording.session if corpus.from_folders else "")
        if not group and field not in (NO_FIELD, AUTO):
            group = value_of(field, _name(recording))
        recordings.append(recording._replace(speaker=group))
    return replace(corpus, recordings=recordings)


def choose_field(
    corpus: Corpus, pattern: str | None, asked: str, labels: Sequence[str] | None = None, are_classes: bool = True
) -> str:
    """Settles a field of "auto", and says which gives the groups. `labels` stand in for the clips' own."""
    if pattern or asked == NO_FIELD or any(recording.speaker for recording in with_groups(corpus).recordings):
        return NO_FIELD if asked == AUTO else asked
    by_name: dict[str, set[str]] = {}
    for recording, label in zip(corpus.recordings, labels or (r.label for r in corpus.recordings), strict=True):
        by_name.setdefault(_name(recording), set()).add(label)
    field = asked
    if asked == AUTO:
        field = find_field({name: " ".join(sorted(own)) for name, own in by_name.items()}, are_classes) or NO_FIELD
    if examples := {value: name for name in reversed(by_name) if (value := value_of(field, name))}:
        value = min(examples)
        note(
            f"Groups: {len(examples):,}, from {field} in the names, such as {value} in {examples[value]}. "
            "--group-pattern or --group-column chooses others, and --ignore-names takes none."
        )
    return field


def missing_group_warnings(corpus: Corpus, role: str, training_groups: Sequence[str]) -> list[str]:
    if training_groups and any(recording.speaker for recording in corpus.recordings):
        return []
    text = (
        f"The {role if training_groups else 'training'} clips have no groups, so one subject or source may sit on "
        "both sides of a split, and flatter the figures. Give a group column, --group-column or --group-pattern."
    )
    return [Notice(NO_GROUPS, text)]


def group_warnings(corpus: Corpus, role: str, training_groups: Sequence[str]) -> list[str]:
    """Why figures on this corpus may mislead, for want of groups."""
    warnings = missing_group_warnings(corpus, role, training_groups)
    count = len({recording.speaker for recording in corpus.recordings} - {""})
    if warnings or count >= _FEW_GROUPS:
        return warnings
    few = amount_of(count, "groups")
    return [Notice("few_groups", f"The {role} clips come from only {few}, so even the interval is a rough guide.")]


def _file_name(recording: Recording) -> str:
    return recording.path.replace("\\", "/").rpartition("/")[2]


def _name(recording: Recording) -> str:
    """Its file under DATA, with no segment or channel. Where a manifest gives ids of its own, the whole path."""
    folder, file, _ = recording.id.rpartition(_file_name(recording) or "/")
    return (folder + file or recording.path).replace("\\", "/")


def _matched(pattern: str, recordings: Sequence[Recording]) -> list[str]:
    """In the whole ids, unless the files' names give other groups: `^([^_]+)_` is not meant to take in a folder."""

    def search(text: str) -> str:
        match = re.search(pattern, text)
        return (match[min(1, match.re.groups)] or "") if match else ""

    names = [_file_name(recording) for recording in recordings]
    in_names = list(map(search, names))
    in_ids = [search(recording.id) or search(_name(recording)) for recording in recordings]
    # A pattern for the first folder, `^[^/]+`, also matches the whole of each name.
    if in_names == names or all(own in ("", other) for own, other in zip(in_names, in_ids, strict=True)):
        return in_ids
    return in_names

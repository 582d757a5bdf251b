"""Changes to a gallery's clips. Names that differ only in spaces or letter case are one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from wavesmith.apps.gallery.voices import Voices
from wavesmith.data.corpus import describe_problems
from wavesmith.data.formats.source_paths import recording_at
from wavesmith.data.names import name_key, tidy
from wavesmith.data.recording import Problem
from wavesmith.errors import WavesmithError, some_of

_SAME_VECTOR = 0.9999


def enrolled_name(voices: Voices, name: str) -> str:
    """As the gallery spells it. One of format 1 may hold two spellings as two people, so the exact one comes first."""
    if name in voices.names:
        return name
    alike = [known for known in voices.names if name_key(known) == name_key(str(name))]
    if len(alike) > 1:
        raise WavesmithError(f"{name} could be any of {some_of(map(repr, alike))}. Spell it as one of them.")
    if not alike:
        raise WavesmithError(f"The gallery has nobody named {name}. `wavesmith gallery` lists its people.")
    return alike[0]


def joined(voices: Voices, new: Voices) -> Voices:
    """A clip that its person has already is not added again, but its source is brought up to date."""
    spellings = {name_key(name): tidy(name) for name in reversed(new.speakers)}
    spellings |= {name_key(name): name for name in voices.names}
    known = set(voices.names)
    speakers = [name if name in known else spellings[name_key(name)] for name in new.speakers]
    both = voices.followed_by(replace(new, speakers=speakers))
    return both.select(_distinct(both, len(voices))).with_distinct_ids()


def without_people(voices: Voices, names: Iterable[str]) -> Voices:
    unwanted = {enrolled_name(voices, name) for name in names}
    return voices.select([row for row, speaker in enumerate(voices.speakers) if speaker not in unwanted])


def without_clip(voices: Voices, name: str, clip: str | Path) -> Voices:
    name = enrolled_name(voices, name)
    own = voices.rows[voices.names.index(name)].tolist()
    rows = [row for row in own if str(clip) in (voices.ids[row], voices.sources[row])]
    rows = rows or [row for row in own if voices.sources[row] and _is_file(voices.sources[row], clip)]
    if len(rows) != 1:
        cause = "several clips from" if rows else "no clip"
        ids = some_of(voices.ids[row] for row in rows or own)
        raise WavesmithError(f"{name} has {cause} {clip}. Give one of {ids}. `wavesmith gallery --clips` lists them.")
    return voices.select([row for row in range(len(voices)) if row != rows[0]])


def renamed(voices: Voices, name: str, new_name: str) -> Voices:
    name = enrolled_name(voices, name)
    if taken := [other for other in voices.names if other != name and name_key(other) == name_key(new_name)]:
        raise WavesmithError(f"The gallery has someone named {taken[0]} already. If they are one person, use --merge.")
    return _relabelled(voices, name, new_name)


def merged(voices: Voices, name: str, into: str) -> Voices:
    name = enrolled_name(voices, name)
    into = enrolled_name(voices, into)
    if name == into:
        raise WavesmithError(f"--merge needs two people, and both names are {name}.")
    both = _relabelled(voices, name, into)
    return both.select(_distinct(both, 0)).with_distinct_ids()


def require_everyone(moving: Voices, names: Iterable[str], problems: Sequence[Problem]) -> None:
    """Refuse a move to another gallery, unless all of its people are among these names."""
    kept = set(map(name_key, names))
    if lost := [name for name in moving.names if name_key(name) not in kept]:
        raise WavesmithError(
            f"Nothing was moved, as that would lose {len(lost):,} of the people: {some_of(lost)}. Enrol them into "
            f"the new gallery from their recordings, and repeat the command. {describe_problems(problems)}"
        )


def _relabelled(voices: Voices, name: str, new_name: str) -> Voices:
    return replace(voices, speakers=[new_name if speaker == name else speaker for speaker in voices.speakers])


def _distinct(voices: Voices, first_new: int) -> list[int]:
    """A row for each clip of each person. A later row of the same clip stands in, if it has a source."""
    kept: list[int] = []
    by_digest: dict[tuple[str, int], int] = {}
    by_id: dict[tuple[str, str], int] = {}
    for row, (speaker, digest) in enumerate(zip(voices.speakers, voices.digests.tolist(), strict=True)):
        place = by_digest.get((speaker, digest))
        namesake = by_id.get((speaker, voices.ids[row]))
        # Another release or decoder gives the same audio another digest.
        if namesake is not None and voices.vectors[kept[namesake]] @ voices.vectors[row] > _SAME_VECTOR:
            place = namesake
        if place is None or row < first_new:
            by_digest[speaker, digest] = by_id[speaker, voices.ids[row]] = len(kept)
            kept.append(row)
        elif voices.sources[row]:
            kept[place] = row
    return kept


def _is_file(source: str, path: str | Path) -> bool:
    return Path(recording_at(source).path).resolve() == Path(path).resolve()

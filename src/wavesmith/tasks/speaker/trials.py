"""Trials: pairs of recordings, each of one speaker or of two."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.overlap import recording_keys
from wavesmith.data.recording import collector_paused
from wavesmith.errors import WavesmithError, some_of
from wavesmith.files import read_text
from wavesmith.metrics.caveats import ONE_SESSION
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.split import by_speaker

_MOST_TARGETS = 30_000
_MOST_OTHERS = 100_000
_LABELS = {"1": True, "target": True, "true": True, "0": False, "nontarget": False, "false": False}
_SEPARATOR = re.compile(r"\s*[,;\t]\s*| +")
_LABEL = "|".join(_LABELS)
_FORMS = (
    re.compile(rf'"?(?P<label>{_LABEL})"?[\s,;]+(?P<pair>.+)', re.IGNORECASE),
    re.compile(rf'(?P<pair>.+?)[\s,;]+"?(?P<label>{_LABEL})"?', re.IGNORECASE),
)
_UNUSABLE = -1
_AMBIGUOUS = -2


@dataclass(frozen=True)
class Trials:
    pairs: np.ndarray
    """(trials, 2) indices into a corpus: the enrolment side, then the test side."""
    is_target: np.ndarray
    warnings: list[str] = field(default_factory=list)


def generate_trials(corpus: Corpus) -> Trials:
    """Target pairs from different sessions if the corpus has them, and otherwise the most different it has."""
    random = np.random.default_rng(0)
    groups = [np.array(indices) for indices in by_speaker(corpus).values()]
    speakers = _numbered(recording.speaker for recording in corpus.recordings)
    targets = np.concatenate([_pairs(g, 4 * _MOST_TARGETS // len(groups) + 1, random) for g in groups])
    others = _pairs(np.arange(len(corpus)), _MOST_OTHERS, random)
    others = others[_differ(speakers, others)]

    targets = targets[_differ(_numbered(corpus.content_keys()), targets)]
    if not len(targets) or not len(others):
        raise WavesmithError(f"{corpus.source}: trials need two speakers, and two different recordings of one.")
    across_files = targets[_differ(recording_keys(corpus)[:, 1], targets)]
    across_sessions = across_files[_differ(_numbered(r.session for r in corpus.recordings), across_files)]
    warnings: list[str] = []
    if len(across_sessions):
        targets = across_sessions
    else:
        targets, shared = (across_files, "may share a session") if len(across_files) else (targets, "share a file")
        text = (
            f"No speaker in these trials has two known sessions, so target pairs {shared}, and the figures may "
            "flatter the model. SPEAKER/SESSION/clip folders or a session column name the sessions."
        )
        warnings.append(Notice(ONE_SESSION, text))
    targets = random.permutation(targets)[:_MOST_TARGETS]
    return Trials(np.concatenate([targets, others]), np.arange(len(targets) + len(others)) < len(targets), warnings)


def _numbered(values: Iterable[str]) -> np.ndarray:
    return np.unique(list(values), return_inverse=True)[1]


def _differ(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return values[pairs[:, 0]] != values[pairs[:, 1]]


def _pairs(indices: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """Every unordered pair, or `most` different ones at random."""
    total = len(indices) * (len(indices) - 1) // 2
    numbers = np.arange(total) if total <= most else random.choice(total, most, replace=False)
    later = ((1 + np.sqrt(1 + 8 * numbers)) // 2).astype(np.int64)
    return indices[np.stack([numbers - later * (later - 1) // 2, later], axis=1)]


@collector_paused()
def read_trials(path: Path, corpus: Corpus) -> Trials:
    """VoxCeleb's `1 ENROL TEST`, or Kaldi's `ENROL TEST target`."""
    ids = {recording.id: index for index, recording in enumerate(corpus.recordings)}
    names: dict[str, int] = {}
    rows: list[tuple[int, int, int]] = []
    for number, line in enumerate(read_text(path).replace("\\", "/").splitlines(), 1):
        words = line.split()
        if len(words) == 3:  # the usual line needs none of the searching below
            label, enrol, test = words if words[0] in _LABELS else (words[2], words[0], words[1])
            if label in _LABELS and enrol in ids and test in ids:
                rows.append((ids[enrol], ids[test], _LABELS[label]))
                continue
        line = line.strip(" \t,;")
        if not line or line.startswith("#"):
            continue
        if not names:
            names = _names(corpus)
            ids = {name: index for name, index in names.items() if index != _AMBIGUOUS}
        row = next(_readings(line, names), None)
        if row is not None and _AMBIGUOUS in row:
            raise WavesmithError(f"{path}, line {number}: a name fits several recordings. Use full ids: {line}")
        if row is not None:
            rows.append(row)
        elif rows or _mentions_trial(line, names):  # anything else is a title or a header
            raise WavesmithError(f"{path}, line {number}: {_fault(line, names, corpus)}")
    table = np.array(rows, dtype=np.int64).reshape(-1, 3)
    usable = table[(table[:, :2] != _UNUSABLE).all(1)]
    if len(set(usable[:, 2].tolist())) < 2:
        raise WavesmithError(f"{path}: needs usable trials of both kinds, as `1 ENROL TEST` and `0 ENROL TEST`.")
    dropped = len(table) - len(usable)
    warning = f"{dropped} of {len(table)} trials were left out, as they name recordings that cannot be used."
    return Trials(usable[:, :2], usable[:, 2] == 1, [warning] if dropped else [])


def _readings(line: str, names: dict[str, int]) -> Iterator[tuple[int, int, int]]:
    """Names may hold spaces or commas, so every cut is tried until both sides are known."""
    for form in _FORMS:
        if match := form.fullmatch(line):
            pair = match["pair"]
            for cut in _SEPARATOR.finditer(pair):
                enrol, test = (side.strip('"').removeprefix("./") for side in (pair[: cut.start()], pair[cut.end() :]))
                if enrol in names and test in names:
                    yield names[enrol], names[test], _LABELS[match["label"].lower()]


def _mentions_trial(line: str, names: dict[str, int]) -> bool:
    words = _SEPARATOR.split(line)
    is_header = words[-1].lower() == "target" and not any(character.isdigit() or character == "/" for character in line)
    return any(word in names for word in words) or (any(form.fullmatch(line) for form in _FORMS) and not is_header)


def _fault(line: str, names: dict[str, int], corpus: Corpus) -> str:
    match = next(filter(None, (form.fullmatch(line) for form in _FORMS)), None)
    if match is None:
        return f"expected `1|0 ENROL TEST` or `ENROL TEST target|nontarget`, not: {line}"
    unknown = " ".join(word for word in _SEPARATOR.split(match["pair"]) if word not in names) or match["pair"]
    ids = some_of((recording.id for recording in corpus.recordings), 2)
    return f"{unknown} is not a pair of recordings in {corpus.source}, whose ids look like {ids}"


def _names(corpus: Corpus) -> dict[str, int]:
    """Each name that a list may use for a recording: its id, its path, or the toolkits' forms of them."""
    ids = {problem.id: _UNUSABLE for problem in corpus.problems} | {r.id: i for i, r in enumerate(corpus.recordings)}
    paths = [*ids.items(), *((Path(r.path).as_posix(), index) for index, r in enumerate(corpus.recordings))]
    aliases = defaultdict(set)
    for path, index in paths:
        tail = "/".join(path.split("/")[-3:])
        stem = os.path.splitext(tail)[0]  # noqa: PTH122 (ids are not paths on every system)
        for alias in (path, tail, stem, stem.replace("/", "-"), stem.replace("/", "--"), stem.rpartition("/")[2]):
            aliases[alias].add(index)
    return {alias: min(found) if len(found) == 1 else _AMBIGUOUS for alias, found in aliases.items()} | ids

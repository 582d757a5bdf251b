"""Labels and groups of a corpus, and splits that keep a group on one side."""

import re
import warnings
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wavesmith.data.corpus import Corpus
from wavesmith.errors import WavesmithError, some_of

_FEW_GROUPS = 5


def with_groups(corpus: Corpus, pattern: str | None, strict: bool = True) -> Corpus:
    """Keep the clips that have a label, and put each one's group in `speaker`.

    The group comes from the pattern, else the manifest, else a folder between the label's and the file.
    """
    corpus = corpus.labelled("label")
    groups = [
        recording.speaker or (recording.session if corpus.from_folders else "") for recording in corpus.recordings
    ]
    if pattern:
        matches = [re.search(pattern, r.path.replace("\\", "/").rpartition("/")[2]) for r in corpus.recordings]
        found = [(match[min(1, match.re.groups)] or "") if match else "" for match in matches]
        if strict and (missed := [r.id for r, group in zip(corpus.recordings, found, strict=True) if not group]):
            raise WavesmithError(f"The group pattern {pattern} finds nothing in the names of {some_of(missed, 3)}")
        groups = [first or second for first, second in zip(found, groups, strict=True)]
    return replace(corpus, recordings=[r._replace(speaker=g) for r, g in zip(corpus.recordings, groups, strict=True)])


def label_warnings(corpus: Corpus) -> list[str]:
    """What a user should know of a training set's labels. A single class is an error."""
    counts = Counter(recording.label for recording in corpus.recordings)
    if len(counts) < 2:
        raise WavesmithError(
            f"{corpus.source}: every clip has the label {next(iter(counts))}, and a classifier needs two classes. "
            "DATA must be the folder that holds the LABEL folders."
        )
    messages, spellings = [], defaultdict(list)
    for label in counts:
        spellings[label.casefold()].append(label)
    if twins := [" and ".join(labels) for labels in spellings.values() if len(labels) > 1]:
        messages.append(f"Labels that differ only in letter case count as different classes: {some_of(twins)}.")
    if single := [label for label, count in counts.items() if count == 1]:
        messages.append(f"Only one clip has the label {some_of(single)}: too few to learn and check it. Add more.")
    ungrouped = sum(not recording.speaker for recording in corpus.recordings)
    if 0 < ungrouped < len(corpus):
        messages.append(f"{ungrouped} clips have no group, so each counts as a group of its own.")
    return messages


def group_warnings(corpus: Corpus, role: str, training_groups: list[str]) -> list[str]:
    """Why figures on this corpus may mislead, for want of groups."""
    groups = {recording.speaker for recording in corpus.recordings} - {""}
    if not groups or not training_groups:
        return [
            f"The {role if training_groups else 'training'} clips have no groups, so one speaker or source may sit on "
            "both sides of a split, and flatter the figures. Give a speaker or group column, or --group-pattern."
        ]
    if len(groups) < _FEW_GROUPS:
        return [f"The {role} clips come from only {len(groups)} group(s), so even the interval is a rough guide."]
    return []


def inseparable(corpus: Corpus) -> np.ndarray:
    """A number for each clip, shared by clips of one group, of one file, or with identical audio."""
    digests = [file.digest for file in corpus.files]
    groups = [r.speaker or f"\0{digest}" for r, digest in zip(corpus.recordings, digests, strict=True)]
    by_group, by_audio = (np.unique(np.array(keys, object), return_inverse=True)[1] for keys in (groups, digests))
    links = coo_array((np.ones(len(corpus)), (by_group, len(corpus) + by_audio)), shape=(2 * len(corpus),) * 2)
    return np.unique(connected_components(links, directed=False)[1][by_group], return_inverse=True)[1]


def assign_folds(corpus: Corpus, folds: int) -> np.ndarray:
    """Each clip's fold. Groups stay whole, and classes are spread as evenly as that allows."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    units, labels = inseparable(corpus), [recording.label for recording in corpus.recordings]
    if not 2 <= folds <= units.max() + 1:
        raise WavesmithError(
            f"{corpus.source}: its {units.max() + 1} groups cannot be split {folds} ways. "
            "There must be at least two parts, and a group for each. Add groups, lower --folds, or give --valid."
        )
    splitters = [GroupKFold(folds)]
    if folds <= max(Counter(labels).values()):
        splitters.insert(0, StratifiedGroupKFold(folds, shuffle=True, random_state=0))
    assigned = np.zeros(len(corpus), int)
    for splitter in splitters:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # rare classes get our own message
            for fold, (_, members) in enumerate(splitter.split(labels, labels, units)):
                assigned[members] = fold
        if len(set(assigned)) == folds:  # stratifying few groups can leave a fold empty
            break
    return assigned


def hold_out(corpus: Corpus, share: float) -> tuple[Corpus, Corpus]:
    """Split into training and validation. Every class stays in training."""
    units, labels = inseparable(corpus), np.array([recording.label for recording in corpus.recordings])
    folds = assign_folds(corpus, max(2, min(round(1 / share), units.max() + 1)))

    def leaves_every_class(held: np.ndarray) -> bool:
        return len(set(labels[~held])) == len(set(labels))

    candidates = []
    for fold in np.unique(folds):
        lost = np.setdiff1d(labels, labels[folds != fold])
        candidates.append((folds == fold) & ~np.isin(units, units[np.isin(labels, lost)]))
    held = max(candidates, key=lambda held: (len(set(labels[held])), -abs(held.mean() - share)))
    # With one label for each subject, a fold may hold one class, and would reward a model that favours it.
    for label in np.setdiff1d(labels, labels[held]):
        smallest = min(np.unique(units[labels == label]), key=lambda unit: (units == unit).sum())
        if label not in labels[held] and leaves_every_class(held | (units == smallest)):
            held |= units == smallest
    if not held.any():
        raise WavesmithError(
            f"{corpus.source}: no clip can be held out without losing a class, as each class comes from one group "
            "or clip. A model could then only learn to tell the groups apart. Add groups, or give --valid."
        )
    return corpus.select(np.flatnonzero(~held)), corpus.select(np.flatnonzero(held))


def hold_out_groups(corpus: Corpus, share: float) -> tuple[Corpus, Corpus]:
    """Like `hold_out`, where labels are not classes."""
    units = inseparable(corpus)
    if (count := units.max() + 1) < 2:
        raise WavesmithError(f"{corpus.source}: all its clips are of one group. Add groups, or give --valid.")
    held = np.isin(units, np.random.default_rng(0).permutation(count)[: max(1, round(share * count))])
    return corpus.select(np.flatnonzero(~held)), corpus.select(np.flatnonzero(held))


def number_labels(corpus: Corpus, known: list[str]) -> tuple[np.ndarray, list[str], list[str]]:
    """Each clip's class, the names with unknown labels added at the end, and a warning if there are any."""
    folded = Counter(label.casefold() for label in known)
    numbers = {label.casefold(): index for index, label in enumerate(known) if folded[label.casefold()] == 1}
    numbers |= {label: index for index, label in enumerate(known)}
    labels = [
        r.label if r.label in numbers or r.label.casefold() not in numbers else r.label.casefold()
        for r in corpus.recordings
    ]
    unknown = sorted(set(labels) - numbers.keys())
    numbers |= {label: len(known) + index for index, label in enumerate(unknown)}
    truth = np.array([numbers[label] for label in labels])
    strangers = int((truth >= len(known)).sum())
    fault = f"{corpus.source}: the model was not trained on the label {some_of(unknown)}; it knows {some_of(known)}."
    if strangers == len(truth):
        raise WavesmithError(fault)
    return truth, known + unknown, [f"{fault} Those {strangers} clips count as mistakes."] if unknown else []

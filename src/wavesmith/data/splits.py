"""Splits that keep a group on one side. No seed has a say in them, so that runs can be compared."""

import warnings
from collections import Counter
from typing import Literal

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import labels_of
from wavesmith.errors import WavesmithError, some_of

LabelKind = Literal["classes", "several", "numbers", "values"]
"""What a clip has: one class, several labels, a number, or any value that a user's own task reads."""


def group_ids(corpus: Corpus) -> np.ndarray:
    """A number for each clip, shared by clips of one group, of one recording, or with identical audio."""
    # At the top, these would add a fifth of a second to every verify.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    digests = [file.digest for file in corpus.files]
    sources = [file.source_digest or file.digest for file in corpus.files]
    groups = [r.speaker or f"\0{digest}" for r, digest in zip(corpus.recordings, digests, strict=True)]
    by_group, by_audio = (np.unique(np.array(k, object), return_inverse=True)[1] for k in (groups, digests + sources))
    count = len(corpus)
    links = coo_array((np.ones(2 * count), (np.tile(by_group, 2), count + by_audio)), shape=(3 * count,) * 2)
    return np.unique(connected_components(links, directed=False)[1][by_group], return_inverse=True)[1]


def assign_folds(corpus: Corpus, folds: int) -> np.ndarray:
    """Each clip's fold. Groups stay whole, and classes are spread as evenly as that allows."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    units = group_ids(corpus)
    labels = [recording.label for recording in corpus.recordings]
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


def in_one_fold(truth: np.ndarray, labels: list[str], folds: np.ndarray, source: object, fewest: int) -> list[str]:
    """The labels that the model which judges them never met. `truth` is (clips, labels). `fewest` must remain."""
    lone = [label for label, has in zip(labels, truth.T, strict=True) if len(np.unique(folds[has])) == 1]
    if len(labels) - len(lone) < fewest:
        raise WavesmithError(f"{source}: too few classes are left to judge without {unlearnt_text(lone)} Add groups.")
    return lone


def unlearnt_text(labels: list[str]) -> str:
    return f"{some_of(labels, 20)}, with every clip in one fold, so that the model for that fold could not learn it."


def hold_out(corpus: Corpus, share: float, labels: LabelKind) -> tuple[Corpus, Corpus]:
    """Split into training and validation, by whole groups. Every class or label stays in training."""
    groups = group_ids(corpus)
    if labels == "classes":
        return divide(corpus, _held_with_every_class(corpus, groups, share))
    if labels == "several":
        rows = [set(labels_of(recording.label)) for recording in corpus.recordings]
        names = sorted(set().union(*rows))
        present = np.array([[name in row for name in names] for row in rows])
        return divide(corpus, held_with_every_label(present, groups, share, corpus.source))
    if not groups.any():
        raise WavesmithError(f"{corpus.source}: all its clips are of one group. Add groups, or give --valid.")
    return divide(corpus, held_groups(groups, max(1, round(share * (groups.max() + 1)))))


def _held_with_every_class(corpus: Corpus, units: np.ndarray, share: float) -> np.ndarray:
    labels = np.array([recording.label for recording in corpus.recordings])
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
    return held


def held_with_every_label(counts: np.ndarray, groups: np.ndarray, share: float, source: object) -> np.ndarray:
    """Which rows to hold out, given their (rows, labels) counts of examples. Every label stays in training.

    Each label, from the rarest, adds groups until about its share is held out.
    """
    totals = np.zeros((groups.max() + 1, counts.shape[1]))
    np.add.at(totals, groups, counts)
    order = np.random.default_rng(0).permutation(len(totals))
    held = np.zeros(len(totals), bool)
    wanted = share * totals.sum(0)
    for label in np.argsort(wanted):
        for group in order[totals[order, label] > 0]:
            inside = totals[held].sum(0)
            if inside[label] and inside[label] + totals[group, label] / 2 > wanted[label]:
                break
            held[group] |= bool((inside + totals[group] < totals.sum(0))[totals[group] > 0].all())
    empty = order[totals[order].sum(1) == 0]
    if not held.any():
        raise WavesmithError(f"{source}: nothing can be held out without losing a label. Add groups, or give --valid.")
    held[empty[: round(share * len(empty))]] = True
    return held[groups]


def held_groups(groups: np.ndarray, enough: int, by_size: bool = False) -> np.ndarray:
    """Which rows to hold out: whole groups, until there are `enough` groups or, `by_size`, rows. One always stays."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(sizes))
    count = np.searchsorted(np.cumsum(sizes[order]), enough) + 1 if by_size else enough
    return np.isin(numbers, order[: min(count, len(sizes) - 1)])


def divide(corpus: Corpus, is_held: np.ndarray) -> tuple[Corpus, Corpus]:
    return corpus.select(np.flatnonzero(~is_held)), corpus.select(np.flatnonzero(is_held))

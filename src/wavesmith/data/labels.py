"""The labels of a corpus."""

from collections import Counter

import numpy as np

from wavesmith.data.accents import composed
from wavesmith.data.corpus import Corpus
from wavesmith.data.names import AS_WRITTEN, name_key, refuse_measures, refuse_several
from wavesmith.data.recording import LABEL_SEPARATOR
from wavesmith.errors import WavesmithError, some_of


def with_labels(corpus: Corpus, multi_label: bool = False) -> Corpus:
    """Keep the clips that have a label. Where a clip may have several, it may also have none."""
    if multi_label and any(recording.label for recording in corpus.recordings):
        return corpus
    return corpus.labelled("label")


def refuse_other_than_classes(corpus: Corpus) -> None:
    """For a classifier that gives each clip one label."""
    labels = [recording.label for recording in corpus.recordings]
    refuse_several(labels, corpus.source, f"Give --multi-label. If each such text is one class, give {AS_WRITTEN}.")
    # Numbered folders were made to be classes, however few clips they hold.
    if not (corpus.from_folders and all(map(str.isdecimal, labels))):
        refuse_measures(labels, corpus.source)


def label_warnings(corpus: Corpus) -> list[str]:
    """What a user should know of a training set's labels. A single class is an error."""
    counts = Counter(recording.label for recording in corpus.recordings)
    if len(counts) < 2:
        raise WavesmithError(
            f"{corpus.source}: every clip has the label {next(iter(counts))}, and a classifier needs two classes. "
            "DATA must be the folder that holds the LABEL folders."
        )
    messages = []
    if single := [label for label, count in counts.items() if count == 1]:
        messages.append(f"Only one clip has the label {some_of(single)}: too few to learn and check it. Add more.")
    ungrouped = sum(not recording.speaker for recording in corpus.recordings)
    if 0 < ungrouped < len(corpus):
        messages.append(f"{ungrouped} clips have no group, so each counts as a group of its own.")
    return messages


def number_labels(corpus: Corpus, known: list[str]) -> tuple[np.ndarray, list[str], list[str]]:
    """Each clip's class, the names with unknown labels added at the end, and a warning if there are any."""
    classes = {label: index for index, label in enumerate(known)}
    for simplify in (composed, name_key):
        counts = Counter(map(simplify, known))
        unambiguous = {simplify(label): index for index, label in enumerate(known) if counts[simplify(label)] == 1}
        for label in {recording.label for recording in corpus.recordings} - classes.keys():
            if simplify(label) in unambiguous:
                classes[label] = unambiguous[simplify(label)]
    unknown = sorted({recording.label for recording in corpus.recordings} - classes.keys())
    refuse_several(unknown, corpus.source, "This model gives each clip one. Keep one label a row.")
    classes |= {label: len(known) + index for index, label in enumerate(unknown)}
    truth = np.array([classes[recording.label] for recording in corpus.recordings])
    strangers = int((truth >= len(known)).sum())
    fault = f"{corpus.source}: the model was not trained on the label {some_of(unknown)}; it knows {some_of(known)}."
    if strangers == len(truth):
        raise WavesmithError(fault)
    return truth, known + unknown, [f"{fault} Those {strangers} clips count as mistakes."] if unknown else []


def unchecked_warnings(labels: list[str], validation_classes: np.ndarray) -> list[str]:
    unchecked = [label for index, label in enumerate(labels) if index not in validation_classes]
    return [f"Validation holds no clip of {some_of(unchecked)}, so its figures leave that out."] if unchecked else []


def labels_of(cell: str) -> list[str]:
    """Those of a clip that may have several."""
    return [composed(label) for label in map(str.strip, cell.split(LABEL_SEPARATOR)) if label]


def label_matrix(corpus: Corpus, known: list[str]) -> tuple[np.ndarray, list[str], list[str]]:
    """Like `number_labels`, for several labels a clip: (clips, names) booleans."""
    spellings = {name_key(label): label for label in known} | {label: label for label in known}
    rows = [
        {spellings.get(label) or spellings.get(name_key(label), label) for label in labels_of(recording.label)}
        for recording in corpus.recordings
    ]
    unknown = sorted(set().union(*rows) - set(known))
    truth = np.array([[name in row for name in known + unknown] for row in rows])
    fault = f"{corpus.source}: the model was not trained on the label {some_of(unknown)}; it knows {some_of(known)}."
    if not truth[:, : len(known)].any():
        raise WavesmithError(fault if unknown else f"{corpus.source}: none of the clips to be judged has a label.")
    return truth, known + unknown, [f"{fault} Those count as missed."] if unknown else []


def left_out(corpus: Corpus) -> list[str]:
    """What was listed and could not be used, and the classes that went with it."""
    problems = corpus.problems
    if not problems:
        return []
    total = len(corpus) + len(problems)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(p.kind for p in problems).most_common())
    sentence = f"{len(problems):,} of the {total:,} rows of {corpus.source} ({len(problems) / total:.0%}): {kinds}."
    kept = Counter(recording.label for recording in corpus.recordings)
    lost = Counter(problem.label for problem in problems if problem.label)
    if whole := [f"{label} ({count:,})" for label, count in lost.most_common() if not kept[label]]:
        sentence += f" They held every clip of {some_of(whole, 20)}, so the result says nothing of that."
    if part := [f"{count:,} of {count + kept[label]:,} {label}" for label, count in lost.most_common() if kept[label]]:
        sentence += f" They held {some_of(part, 10)}."
    return [sentence]

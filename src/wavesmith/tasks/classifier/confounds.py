"""Whether the labels can be told from how the clips were recorded, without listening to them."""

import numpy as np

from wavesmith.data.corpus import Corpus
from wavesmith.data.splits import group_ids
from wavesmith.metrics.classification import against_guessing

_MOST_CLIPS = 600
_FEWEST_CLIPS_A_CLASS = 5
_FOLDS = 5
_HEARD_SECONDS = 10
_TELLING = 0.4
"""Of the way from chance to a perfect score."""


def confound_warnings(corpus: Corpus) -> list[str]:
    """By a small decision tree on each property alone, cross-validated by group."""
    from sklearn.tree import DecisionTreeClassifier

    clips = corpus.sample(_MOST_CLIPS)
    names, classes = np.unique([recording.label for recording in clips.recordings], return_inverse=True)
    if len(names) < 2 or len(clips) < _FEWEST_CLIPS_A_CLASS * len(names):
        return []
    groups = group_ids(clips)
    groups = groups if groups.max() else np.arange(len(clips))
    folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
    properties = {
        "sample rate": np.array([file.source_rate for file in clips.files]),
        "length": clips.lengths,
        "loudness": np.log([_level(clips, row) for row in range(len(clips))]),
    }
    warnings = []
    for name, values in properties.items():
        predicted = np.zeros(len(clips), int)
        for fold in np.unique(folds):
            held = folds == fold
            tree = DecisionTreeClassifier(max_leaf_nodes=len(names) + 1, class_weight="balanced", random_state=0)
            predicted[held] = tree.fit(values[~held, None], classes[~held]).predict(values[held, None])
        found = against_guessing(predicted, classes, names.tolist(), groups)
        score = found["balanced_accuracy"]
        if found["beats_chance"] and score - found["chance"] >= _TELLING * (1 - found["chance"]):
            warnings.append(
                f"A clip's {name} alone predicts its label: {score:.0%} balanced accuracy, where chance is "
                f"{found['chance']:.0%}. The model may learn how the classes were recorded, and not how they sound."
            )
    return warnings


def _level(clips: Corpus, row: int) -> float:
    samples = np.empty(min(clips.lengths[row], _HEARD_SECONDS * clips.rate), np.float16)
    clips.read_into(samples, row, 0)
    return float(samples.astype(np.float32).std()) + 1e-9

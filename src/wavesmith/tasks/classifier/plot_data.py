"""What the report and the trackers draw of an assessment."""

from typing import Any

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.tasks.classifier.assessment import Assessment

_MISTAKES_KEPT = 10
_POINTS_KEPT = 500
_LEAST_PROBABILITY = 1e-12


def plot_data(judged: Assessment) -> dict[str, Any]:
    """`outcomes` lets two runs be compared clip by clip."""
    clips = judged.corpus
    predicted = judged.predicted()
    confidence = judged.confidences
    correct = (judged.found == judged.truth).all(1)
    mistakes = []
    for index in sorted(np.flatnonzero(~correct), key=lambda i: -confidence[i])[:_MISTAKES_KEPT]:
        clip = clips.recordings[index]
        file = clips.files[index]
        mistakes.append(
            {
                "id": clip.id,
                "label": clip.label,
                "predicted": predicted[index],
                "confidence": float(confidence[index]),
                "path": clip.path,
                "channel": clip.channel,
                "start": clip.span(file.source_rate)[0] / SAMPLE_RATE,
                "seconds": file.length / clips.rate,
                "rate": clips.rate,
            }
        )
    shown = slice(None, None, len(clips) // _POINTS_KEPT + 1)
    vectors = np.log(judged.probabilities[shown, :32].clip(min=_LEAST_PROBABILITY)).round(2).tolist()
    return {
        "mistakes": mistakes,
        "points": {"labels": [clip.label for clip in clips.recordings[shown]], "vectors": vectors},
        "curves": judged.curves(),
        "data": clips.fingerprint,
        "outcomes": {
            "groups": judged.groups.tolist(),
            "truth": [np.flatnonzero(row).tolist() for row in judged.truth],
            "found": [np.flatnonzero(row).tolist() for row in judged.found],
            "names": judged.names,
        },
    }

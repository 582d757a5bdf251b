"""What the report and the trackers draw of a validation."""

from typing import Any

import numpy as np

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.corpus import Corpus

_MISTAKES_KEPT = 10
_POINTS_KEPT = 500


def plot_data(log_probabilities: np.ndarray, truth: np.ndarray, names: list[str], clips: Corpus) -> dict[str, Any]:
    predicted = log_probabilities.argmax(1)
    confidence = np.exp(log_probabilities.max(1))
    mistakes = []
    for index in sorted(np.flatnonzero(predicted != truth), key=lambda i: -confidence[i])[:_MISTAKES_KEPT]:
        clip = clips.recordings[index]
        file = clips.files[index]
        mistakes.append(
            {
                "id": clip.id,
                "label": clip.label,
                "predicted": names[predicted[index]],
                "confidence": float(confidence[index]),
                "path": clip.path,
                "channel": clip.channel,
                "start": clip.span(file.source_rate)[0] / SAMPLE_RATE,
                "seconds": file.length / clips.rate,
                "rate": clips.rate,
            }
        )
    shown = slice(None, None, len(predicted) // _POINTS_KEPT + 1)
    vectors = log_probabilities[shown, :32].round(2).tolist()
    return {"mistakes": mistakes, "points": {"labels": [names[c] for c in truth[shown]], "vectors": vectors}}

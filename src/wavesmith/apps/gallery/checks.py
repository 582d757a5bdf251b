"""Mistakes in enrolment: a clip of someone else, and two names for one voice."""

from collections.abc import Collection

import numpy as np

from wavesmith.apps.gallery.survey import Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.data.names import name_key
from wavesmith.metrics.false_accepts import ScoreTail
from wavesmith.notices import Notice

# As shares of the way from a stranger's usual score to a person's own.
_ODD_CLIP = 0.4
_SAME_VOICE = 0.85
_LEAST_PEOPLE_FOR_MEDIAN = 3
_MOST_COMPANIONS = 200


def enrolment_warnings(
    voices: Voices, survey: Survey, changed: Collection[str], calibrated: ScoreTail | None
) -> list[Notice]:
    """Of the people whose clips have `changed`."""
    keys = set(map(name_key, changed))
    people = np.array([person for person, name in enumerate(voices.names) if name_key(name) in keys], np.int64)
    # Two people who are one would set the strangers' level themselves.
    is_known = len(voices.names) >= _LEAST_PEOPLE_FOR_MEDIAN
    stranger = None if is_known else calibrated.median if calibrated else 0.0
    odd = _odd_clips(voices, people, survey.between(_ODD_CLIP, stranger))
    same = _same_voices(voices, people, survey.between(_SAME_VOICE, stranger))
    return [Notice("odd_clip", text) for text in odd] + [Notice("same_voice", text) for text in same]


def _odd_clips(voices: Voices, people: np.ndarray, least: float) -> list[str]:
    warnings = []
    for person in people[voices.counts[people] > 1]:
        rows = voices.rows[person]
        companions = rows[:_MOST_COMPANIONS]
        scores = voices.vectors[rows] @ voices.vectors[companions].T
        scores[rows[:, None] == companions] = -1
        # The upper median, so that one wrong clip does not drag down the right ones.
        typical = np.sort(scores)[:, (len(companions) + 1) // 2]
        warnings += [
            f"{voices.ids[row]} does not sound like the other clips of {voices.names[person]} (score {score:.2f}). "
            "If it is someone else, `wavesmith gallery --remove-clip` takes it out."
            for row, score in zip(rows, typical, strict=True)
            if score < least
        ]
    return warnings


def _same_voices(voices: Voices, people: np.ndarray, least: float) -> list[str]:
    if len(voices.names) < 2:
        return []
    others, _ = voices.nearest(voices.centres[people], excluded=people)
    warnings = []
    for first, second in sorted({(min(pair), max(pair)) for pair in zip(people, others, strict=True)}):
        sides = ((first, second), (second, first))
        score = np.mean([np.median(voices.vectors[voices.rows[one]] @ voices.centres[other]) for one, other in sides])
        if score >= least:
            warnings.append(
                f"{voices.names[first]} and {voices.names[second]} sound like one voice (score {score:.2f}). "
                "If they are one person, `wavesmith gallery --merge` joins them."
            )
    return warnings

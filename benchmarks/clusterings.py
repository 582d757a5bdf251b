"""Our clustering beside spectral clustering and VBx, on the same embeddings of the synthetic validation conversations.

The error is the share of the windows' speech that goes to a wrong speaker, beyond what no labelling of them can avoid.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import short_turns
from common import report
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from spliced import VALIDATION, Meeting, noises_in, speakers_in

import wavesmith
from wavesmith.apps.diarization.channels import Track
from wavesmith.apps.diarization.clustering import Windows, cluster
from wavesmith.apps.diarization.diarizer import Diarizer
from wavesmith.apps.diarization.frames import FRAMES_A_SECOND, frames_in
from wavesmith.apps.diarization.speech import WINDOW_FRAMES
from wavesmith.apps.diarization.windows import embed_windows
from wavesmith.audio.tape import Tape
from wavesmith.timed import Annotation

# The best of a small grid on these conversations.
NEIGHBOURS = 6
ACOUSTIC_SCALE = 0.3
SPEAKER_PENALTY = 2.7
LOOP = 0.6


def ward(vectors: np.ndarray, count: int) -> np.ndarray:
    return fcluster(linkage(vectors, "ward"), count, "maxclust") - 1


def spectral(windows: Windows) -> np.ndarray:
    """On a graph of nearest neighbours, with the count at the largest eigengap."""
    cosines = windows.vectors @ windows.vectors.T
    kept = np.where(cosines >= np.sort(cosines)[:, -min(NEIGHBOURS, len(cosines)), None], cosines, 0)
    graph = (kept + kept.T) / 2
    values, vectors = np.linalg.eigh(np.diag(graph.sum(1)) - graph)
    count = np.diff(values[: min(16, len(values) // 2 + 2)]).argmax() + 1
    return ward(vectors[:, :count], count)


def vbx(windows: Windows) -> np.ndarray:
    """Landini et al., arXiv 2012.14952. The model has no PLDA, so a spherical one is fitted to the recording."""
    weights = windows.weights
    vectors = windows.vectors - windows.vectors.mean(0)
    length, size = vectors.shape
    labels = ward(vectors, np.clip(length // 3, 2, 20))
    posteriors = np.eye(labels.max() + 1)[labels]
    means = posteriors.T @ vectors / posteriors.sum(0)[:, None]
    vectors /= np.sqrt(np.square(vectors - means[labels]).sum(1) @ weights / max(length - len(means), 1) / size)
    priors = np.full(len(means), 1 / len(means))
    ratio = ACOUSTIC_SCALE / SPEAKER_PENALTY
    for _ in range(10):
        variances = 1 / (1 + ratio * weights @ posteriors)
        means = ratio * variances[:, None] * ((posteriors.T * weights) @ vectors)
        fits = vectors @ means.T - (size * variances + np.square(means).sum(1)) / 2
        likelihoods = np.exp(ACOUSTIC_SCALE * weights[:, None] * (fits - fits.max(1, keepdims=True))) + 1e-30
        posteriors = forward_backward(likelihoods, priors)
        priors = posteriors.mean(0) + 1e-9
    return posteriors.argmax(1)


def forward_backward(likelihoods: np.ndarray, priors: np.ndarray) -> np.ndarray:
    transitions = LOOP * np.eye(len(priors)) + (1 - LOOP) * priors
    forward = [priors]
    backward = [np.ones(len(priors))]
    for early, late in zip(likelihoods, likelihoods[::-1], strict=True):
        forward.append(early * (forward[-1] @ transitions) / (early @ (forward[-1] @ transitions)))
        backward.append(transitions @ (late * backward[-1]) / (late @ backward[-1]))
    joint = np.array(forward[1:]) * backward[-2::-1]
    return joint / joint.sum(1, keepdims=True)


def material(data: Path, seeds: int) -> Iterator[tuple[str, np.ndarray, list[Annotation]]]:
    for name, samples, turns in short_turns.conversations(data, range(seeds), is_validation=True):
        yield name.split("_")[0], samples, turns
    random = np.random.default_rng(0)
    speakers = speakers_in(data / "librispeech/train")
    noises = noises_in(data / "noise")
    for seconds, count in VALIDATION[:: max(1, 10 // seeds)]:
        people = [speakers[index] for index in random.choice(42, count, replace=False)]
        yield "meetings", *Meeting(people, noises, random).part(seconds)


def embedded(diarizer: Diarizer, samples: np.ndarray, turns: list[Annotation]) -> tuple[Windows, np.ndarray]:
    """The windows, and how many frames of each speaker each holds."""
    track = Track(Tape.of([samples]))
    speech = diarizer._speech(track)
    names = sorted({turn.speaker for turn in turns})
    speaks = np.zeros((len(samples), len(names)), bool)
    for start, end, name in turns:
        speaks[round(start * FRAMES_A_SECOND) : round(end * FRAMES_A_SECOND), names.index(name)] = True
    held = np.array([sum(speaks[first:end].sum(0) for first, end in window) for window in speech.windows])
    weights = np.array([frames_in(window) / WINDOW_FRAMES for window in speech.windows])
    vectors = embed_windows(track.tape, speech.windows, diarizer.runtime)
    return Windows(
        vectors, weights, np.zeros(len(held), int), speech.links, diarizer._stranger([track], [speech])
    ), held


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--seeds", type=int, default=5, help="conversations from each corpus")
    arguments = parser.parse_args()
    opened = Diarizer(wavesmith.load(arguments.model, device="cpu"), {})
    totals = defaultdict(lambda: np.zeros(3))
    for corpus, *conversation in material(arguments.data, arguments.seeds):
        found, frames = embedded(opened, *conversation)
        for method in (cluster, spectral, vbx):
            speakers = np.unique(method(found), return_inverse=True)[1]
            together = np.eye(speakers.max() + 1)[speakers].T @ frames
            wrong = frames.max(1).sum() - together[linear_sum_assignment(together, maximize=True)].sum()
            totals[corpus, method.__name__] += wrong, frames.sum(), abs(len(together) - frames.shape[1])
    for (corpus, method), (wrong, speech, miscounted) in totals.items():
        report(corpus=corpus, method=method, synthetic=True, confusion=wrong / speech, miscounted=miscounted)

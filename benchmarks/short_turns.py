"""Synthetic conversations of short turns by similar voices, with no overlap."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly
from spliced import phrases, speakers_in, talk

from wavesmith.audio import synthetic
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.timed import Annotation

CORPORA = ("emodb", "commands", "librispeech")
EMODB_MEN = ("03", "10", "11", "12", "15")
CANDIDATES = 60
"""Of a corpus's speakers, those with the most audio."""
TURNS_EACH = 4.5
PITCH_FRAME = 640
PITCH_LAGS = range(SAMPLE_RATE // 350, SAMPLE_RATE // 70)


def pitch(clips: list[Path]) -> float:
    """The median of the loud frames, in hertz, by autocorrelation."""
    samples = np.concatenate([phrase for clip in clips for phrase in phrases(clip)])
    frames = samples[: len(samples) // PITCH_FRAME * PITCH_FRAME].reshape(-1, PITCH_FRAME)
    loud = frames[frames.var(1) > np.median(frames.var(1))]
    correlations = np.fft.irfft(np.abs(np.fft.rfft(loud, 2 * PITCH_FRAME)) ** 2)
    return SAMPLE_RATE / (PITCH_LAGS[0] + np.median(correlations[:, PITCH_LAGS].argmax(1)))


def similar_people(data: Path, corpus: str, is_validation: bool) -> list[list[Path]]:
    """Each one's clips, in order of pitch. Validation and test have no speaker in common."""
    if corpus == "librispeech":
        people = speakers_in(data / "librispeech/train")[:CANDIDATES]
        return sorted(people[is_validation::2], key=lambda clips: pitch(clips[:1]))
    clips = defaultdict(list)
    if corpus == "emodb":
        for clip in sorted(data.glob("emodb/*/*.opus")):
            clips[clip.name[:2]].append(clip)
        return [own for name, own in sorted(clips.items()) if (name in EMODB_MEN) == is_validation]
    for clip in sorted(data.glob("commands/*/*/*.opus")):
        clips[clip.name.split("_")[0]].append(clip)
    people = sorted(clips.values(), key=len, reverse=True)[:CANDIDATES]
    return sorted(people[is_validation::2], key=lambda own: pitch(own[:5]))


def conversation(people: list[list[Path]], random: np.random.Generator) -> tuple[np.ndarray, list[Annotation]]:
    """Turns of 2 to 4 s. A third of conversations have a telephone's bandwidth."""
    talks = [talk(clips, random) for clips in people]
    longest_gap = random.choice([0.1, 0.4, 0.8])
    order = random.permutation(len(people)).tolist()
    while len(order) < TURNS_EACH * len(people):
        order.append((order[-1] + random.integers(1, len(people))) % len(people))
    parts = []
    turns = []
    for person in order:
        parts += [_silence(random.uniform(0, longest_gap)), _turn(talks[person], random)]
        end = sum(map(len, parts)) / SAMPLE_RATE
        turns.append(Annotation(end - len(parts[-1]) / SAMPLE_RATE, end, f"speaker{person}"))
    mix = np.concatenate([*parts, _silence(0.5)])
    noise = synthetic.noise(len(mix), random)
    mix += noise * (mix.std() / noise.std() * 10 ** (-random.uniform(20, 40) / 20))
    if random.random() < 1 / 3:
        mix = resample_poly(resample_poly(mix, 1, 2), 2, 1)
    return mix.astype(np.float32), turns


def conversations(
    data: Path, seeds: range, is_validation: bool = False
) -> Iterator[tuple[str, np.ndarray, list[Annotation]]]:
    """One for each corpus and seed, of five to seven people who are neighbours in pitch."""
    for number, corpus in enumerate(CORPORA):
        people = similar_people(data, corpus, is_validation)
        for seed in seeds:
            random = np.random.default_rng([seed, number, is_validation])
            count = min(5 + seed % 3, len(people))
            first = random.integers(len(people) - count + 1)
            yield f"{corpus}_{seed}", *conversation(people[first : first + count], random)


def _turn(phrases: Iterator[np.ndarray], random: np.random.Generator) -> np.ndarray:
    seconds = random.uniform(2, 4)
    samples = next(phrases)
    while len(samples) < (seconds - 0.4) * SAMPLE_RATE:
        samples = np.concatenate([samples, _silence(random.uniform(0.05, 0.25)), next(phrases)])
    return samples[: round(seconds * SAMPLE_RATE)]


def _silence(seconds: float) -> np.ndarray:
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)

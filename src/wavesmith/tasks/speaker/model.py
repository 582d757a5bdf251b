"""A trained speaker model: embedding, verifying and evaluating."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, SAMPLE_TYPE
from wavesmith.audio.speech import speech_seconds
from wavesmith.audio.trimming import keep_speech, raise_level
from wavesmith.console import warn
from wavesmith.data.corpus import load_corpus
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.inputs import clips_of, run_inputs, synthetic_clips
from wavesmith.inference.runtime import Audio, Clip, Exercise, Runtime, as_clip, mean_outputs, sounding_windows
from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.seen import Seen
from wavesmith.metrics.verification import error_rates
from wavesmith.tasks.speaker.scoring import NORMS, cosine_scores, normalised_scores, trial_figures, unit_length
from wavesmith.tasks.speaker.split import by_speaker, validation_clips, with_speakers
from wavesmith.tasks.speaker.trials import generate_trials, read_trials

WINDOW_SECONDS = 30
_LEAST_SPEECH_SECONDS = 0.09
_EXERCISE_CLIPS, _EXERCISE_SPEAKERS = 240, 30


@dataclass(frozen=True)
class Verdict:
    score: float
    """The cosine of the two embeddings."""
    probability: float | None
    """That one person speaks in both, if that was as likely as not beforehand. None if the model is not calibrated."""
    same: bool | None


def preprocessing(trim: bool) -> dict[str, Any]:
    return {"sample_rate": SAMPLE_RATE, "window_seconds": WINDOW_SECONDS, "trim_pauses": trim}


def speech_samples(samples: np.ndarray) -> np.ndarray:
    return np.concatenate(list(_speech_blocks(Clip("a recording", [samples]))))


def _speech_blocks(clip: Clip) -> Iterator[np.ndarray]:
    """GE2E's preprocessing, a window at a time. A clip in which it finds no speech keeps its first window."""
    first, found = None, False
    for window in sounding_windows(clip, WINDOW_SECONDS * SAMPLE_RATE):
        first = window if first is None else first
        if len(speech := keep_speech(window)) >= MIN_SECONDS * SAMPLE_RATE:
            found = True
            yield speech
    if not found and first is not None:
        yield raise_level(first).astype(SAMPLE_TYPE)


def embed_clips(runtime: Runtime, clips: Iterable[Clip], window_seconds: float = WINDOW_SECONDS) -> np.ndarray:
    return unit_length(mean_outputs(runtime, clips, round(window_seconds * SAMPLE_RATE)))


class SpeakerModel:
    """Returned by `wavesmith.load`. Audio is a path, or an array of samples at `sample_rate`."""

    task = "speaker"

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        self._saved, self._runtime = saved, runtime
        self._window_seconds = saved.card.preprocessing["window_seconds"]

    def embed(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE) -> np.ndarray:
        """One recording's unit vector. The dot product of two is their score."""
        return self._embed([as_clip(audio, sample_rate)])[0]

    def embed_all(self, *inputs: str | Path) -> dict[str, np.ndarray]:
        """Vectors by id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return run_inputs(inputs, self._embed)

    def verify(self, first: Audio, second: Audio, *, sample_rate: int = SAMPLE_RATE) -> Verdict:
        """Whether one person speaks in both recordings. A recording with no speech is refused."""
        clips = [as_clip(audio, sample_rate) for audio in (first, second)]
        for clip in clips:
            self._require_speech(clip)
        score, thresholds = float(np.dot(*self._embed(clips)).clip(-1, 1)), self._saved.card.thresholds
        if self._saved.card.imported:
            state = "was calibrated on English audiobooks only" if thresholds else "is not calibrated"
            remedy = "wavesmith train speaker YOUR_VOICES --init MODEL --steps 0 --out NEW"
            warn(f"This model {state}. To calibrate it on your recordings: {remedy}")
        if not thresholds:
            return Verdict(score, None, None)
        probability = (1 + math.tanh((thresholds["slope"] * score + thresholds["offset"]) / 2)) / 2
        return Verdict(score, probability, probability > 0.5)

    def evaluate(
        self, data: str | Path, *, trials: str | Path | None = None, norm: str = "none", cohort_size: int = 300
    ) -> dict[str, Any]:
        """EER and minDCF with 95% intervals, on a trial list or on generated trials.

        `norm` is none, z, t or s. It uses each side's `cohort_size` closest training speakers.
        """
        if norm not in NORMS or cohort_size < 2:
            raise WavesmithError(f"The norm must be one of {', '.join(NORMS)}, and the cohort size at least 2.")
        cohort = self._saved.extras.get("cohort", np.empty(0))
        if norm != "none" and not len(cohort):
            raise WavesmithError(f"{self._saved.folder}: has no cohort for --norm. Training with --init makes one.")
        corpus = with_speakers(load_corpus(data), required=trials is None)
        chosen = generate_trials(corpus) if trials is None else read_trials(Path(trials), corpus)
        used, pairs = np.unique(chosen.pairs, return_inverse=True)
        corpus, chosen = corpus.select(used), replace(chosen, pairs=pairs.reshape(-1, 2))

        embeddings = self._embed(clips_of(corpus))
        scores = normalised_scores(embeddings, chosen.pairs, cohort, norm, cohort_size)
        figures = trial_figures(scores, chosen, corpus)
        figures["warnings"] = Seen.by(self._saved).leaks(corpus, "test") + figures["warnings"]
        for warning in figures["warnings"]:
            warn(warning)
        problems = [problem._asdict() for problem in corpus.problems]
        return {"task": "speaker", **figures, "norm": norm, "recordings": len(corpus), "problems": problems}

    def _embed(self, clips: Iterable[Clip]) -> np.ndarray:
        if self._saved.card.preprocessing["trim_pauses"]:
            clips = (Clip(clip.name, _speech_blocks(clip)) for clip in clips)
        return embed_clips(self._runtime, clips, self._window_seconds)

    def _require_speech(self, clip: Clip) -> None:
        seconds = 0.0
        try:
            for window in sounding_windows(clip, round(self._window_seconds * SAMPLE_RATE)):
                if (seconds := seconds + speech_seconds(window)) >= _LEAST_SPEECH_SECONDS:
                    return
        except AudioError as error:
            if error.kind != "silent":
                raise
        raise AudioError(clip.name, "silent", "holds no speech, only silence or other sound. Record it again.")


MODEL, NUMBERS = SpeakerModel, ("window_seconds", "trim_pauses", "slope", "offset")


def exercise(saved: SavedModel, data: Path | None) -> Exercise:
    corpus, trials = with_speakers(load_corpus(data), required=False) if data else None, None
    if corpus and len(groups := by_speaker(corpus)) > 2 and "" not in groups:
        sessions = {name: len({corpus.recordings[index].session for index in own}) for name, own in groups.items()}
        best = sorted(groups, key=lambda name: (sessions[name], len(groups[name])))[-_EXERCISE_SPEAKERS:]
        corpus = validation_clips(corpus.select(index for name in best for index in groups[name]), _EXERCISE_CLIPS)
        with suppress(WavesmithError):
            trials = generate_trials(corpus)
    elif corpus:
        corpus = corpus.sample(_EXERCISE_CLIPS)

    def run(runtime: Runtime) -> float | None:
        embeddings = SpeakerModel(saved, runtime)._embed(clips_of(corpus) if corpus else synthetic_clips())
        return error_rates(cosine_scores(embeddings, trials.pairs), trials.is_target).eer if trials else None

    return Exercise("eer", False, run)

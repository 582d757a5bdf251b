"""A trained speaker model: embedding, verifying and evaluating."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from wavesmith.audio.clips import Audio, open_audio
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.in_memory import Data
from wavesmith.errors import WavesmithError
from wavesmith.inference.audio_work import AudioWork, Results
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.loaded_model import Evaluation, LoadedModel, options_for_test
from wavesmith.inference.options import ChannelOptions, VerifyOptions
from wavesmith.inference.robustness import Robustness
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.work import AS_ARRAY
from wavesmith.models.store import CARD, SavedModel
from wavesmith.options import check_options
from wavesmith.tasks.speaker.calibration.calibrated import Calibration
from wavesmith.tasks.speaker.embedding import embedding_pipeline
from wavesmith.tasks.speaker.plot_data import plot_data
from wavesmith.tasks.speaker.robustness import against_clean_enrolment
from wavesmith.tasks.speaker.scoring import NORMS, normalised_scores, trial_metrics
from wavesmith.tasks.speaker.split import by_speaker, for_speakers, with_speakers
from wavesmith.tasks.speaker.trials import generate_trials, read_trials
from wavesmith.tasks.speaker.verification import Verdict, verify

_SPEAKERS_SHOWN = 10
_CLIPS_SHOWN = 20


class SpeakerEvaluation(Evaluation):
    eer: float
    """The equal error rate, as a fraction."""
    eer_interval: list[float]
    min_dcf: float
    """The minimum detection cost, for a target prior of 0.01. 0 is perfect, and 1 is no better than refusing all."""
    min_dcf_interval: list[float]
    eer_threshold: float
    """The score at which false accepts and false rejects are equally common."""
    trials: int
    """The number of pairs of recordings that were scored."""
    target_trials: int
    """The trials in which one person speaks on both sides."""
    speakers: int
    norm: str
    """The score normalisation that was used."""
    recordings: int


class SpeakerModel(LoadedModel):
    _required_numbers = ("window_seconds", "trim_pauses")

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        super().__init__(saved, runtime)
        thresholds = saved.card.thresholds
        if thresholds and not thresholds.keys() >= {"slope", "offset"}:  # an imported model may have none at all
            raise WavesmithError(f"{saved.folder / CARD}: is damaged: it gives no slope or offset.")
        self._calibration = Calibration.of(saved)
        self._pipeline = embedding_pipeline(saved.card, runtime)
        self._embedding = AudioWork(saved.card, self._pipeline, AS_ARRAY)

    def embed(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[ChannelOptions]) -> np.ndarray:
        """One recording's unit vector. The dot product of two is their score."""
        check_options(ChannelOptions, options)
        return self._embedding.of_one(audio, sample_rate, options.get("channel"))

    def embed_all(self, *inputs: str | Path, **options: Unpack[ChannelOptions]) -> Results[np.ndarray]:
        """Vectors by id, for files, folders and manifests. Unusable recordings are reported and left out."""
        check_options(ChannelOptions, options)
        return self._embedding.of_all(inputs, options.get("channel"))

    def verify(
        self, first: Audio, second: Audio, *, sample_rate: int = SAMPLE_RATE, **options: Unpack[VerifyOptions]
    ) -> Verdict:
        """Whether one person speaks in both recordings. One with no speech, or with several voices, is refused."""
        check_options(VerifyOptions, options)
        clips = [open_audio(audio, sample_rate, self._rate, self._saved.card.least_rate) for audio in (first, second)]
        return verify(clips, self._pipeline, self._saved.card, self._calibration, options)

    def evaluate(
        self,
        data: Data,
        *,
        trials: str | Path | None = None,
        norm: str = "none",
        cohort_size: int = 300,
        label_column: str | None = None,
        group_column: str | None = None,
        robustness: bool = False,
        noise: str | Path | None = None,
        rooms: str | Path | None = None,
    ) -> SpeakerEvaluation:
        """EER and minDCF with 95% intervals, on a trial list or on generated trials.

        `norm` is none, z, t or s (AS-norm). It uses each side's `cohort_size` closest training speakers.
        `robustness` adds them with the test side altered; `noise` and `rooms` are folders of your own sounds for it.
        """
        if norm not in NORMS or cohort_size < 2:
            raise WavesmithError(f"The norm must be one of {', '.join(NORMS)}, and the cohort size at least 2.")
        cohort = self._saved.extras.get("cohort", np.empty(0))
        if norm != "none" and not len(cohort):
            raise WavesmithError(f"{self._saved.folder}: has no cohort for --norm. Training with --init makes one.")
        channels = Robustness.if_asked(robustness, noise, rooms, self._rate)
        score = partial(normalised_scores, cohort=cohort, norm=norm, top=cohort_size)
        options = for_speakers(options_for_test(self._saved.card, label_column, group_column))
        # A trial list names its own recordings, in whichever part they are.
        options = replace(options, part=None) if trials else options
        with self._test_corpus(data, options, label_column or group_column) as corpus:
            corpus = with_speakers(corpus, required=trials is None)
            chosen = generate_trials(corpus) if trials is None else read_trials(Path(trials), corpus)
            used, pairs = np.unique(chosen.pairs, return_inverse=True)
            corpus = corpus.select(used)
            chosen = replace(chosen, pairs=pairs.reshape(-1, 2))
            embeddings = np.array(self._pipeline.run(clips_of(corpus)))
            scores = score(embeddings, chosen.pairs)
            metrics = trial_metrics(scores, chosen, corpus)
            shown = [row for rows in list(by_speaker(corpus).values())[:_SPEAKERS_SHOWN] for row in rows[:_CLIPS_SHOWN]]
            names = [corpus.recordings[row].speaker for row in shown]
            self._details = plot_data(scores, chosen.is_target, embeddings[shown], names)
            if channels:
                metrics["robustness"] = against_clean_enrolment(
                    channels, self._pipeline, corpus, chosen, embeddings, score, metrics
                )
        return self._evaluation(corpus, metrics | {"norm": norm}, metrics["warnings"])

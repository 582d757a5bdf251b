"""Where one person speaks in an index, from examples of their voice or from their name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavesmith.apps.gallery.cohort import Cohort
from wavesmith.apps.gallery.naming import Namer
from wavesmith.apps.gallery.people import Gallery
from wavesmith.apps.gallery.survey import ENOUGH_PEOPLE, FALSE_ACCEPT, Survey
from wavesmith.apps.gallery.voices import Voices
from wavesmith.apps.index.examples import Example
from wavesmith.apps.index.records import Entry
from wavesmith.apps.recurring.appearances import Appearances
from wavesmith.apps.recurring.linking import NEW, link
from wavesmith.apps.recurring.roster import Roster
from wavesmith.console import note
from wavesmith.data.names import name_key
from wavesmith.data.recording import Problem
from wavesmith.errors import AudioError, WavesmithError, some_of
from wavesmith.inference.inputs import items_of, read_clips
from wavesmith.inference.work import Findings
from wavesmith.notices import Notice
from wavesmith.tasks.speaker.hearing import SEVERAL_VOICES, hearing_pipeline
from wavesmith.tasks.speaker.model import SpeakerModel
from wavesmith.tasks.speaker.scoring import check_operating_point, unit_length
from wavesmith.timed import Annotation

_MOST_SURVEYED = 3000
_LEAST_DEFAULT_RATE = 1e-4
_LEAST_SHARE_OF_EXAMPLE = 2 / 3


@dataclass
class Evidence:
    """What is known of the person who is sought, or of those who are not."""

    vectors: list[np.ndarray]
    rows: set[int]
    """The appearances that the user has said are theirs."""
    seconds: float = 0


class VoiceSearch:
    def __init__(self, appearances: Appearances, model: SpeakerModel, findings: Findings) -> None:
        self.appearances = appearances
        self.model = model
        self.findings = findings
        self.wanted = Evidence([], set())
        self.unwanted = Evidence([], set())
        self._judged: dict[int, list[Example]] = {}

    def add_name(self, name: str, gallery: Gallery | None, is_wanted: bool) -> None:
        """One in the gallery, or a name or a label that `voices` has kept."""
        evidence = self.wanted if is_wanted else self.unwanted
        enrolled = gallery._content()[0] if gallery else Voices.empty()
        places = [place for place, known in enumerate(enrolled.names) if name_key(known) == name_key(name)]
        for place in places:
            evidence.vectors.append(enrolled.centres[place])
            evidence.seconds += float(enrolled.seconds[enrolled.rows[place]].sum()) or np.inf
        roster = Roster(self.appearances)
        if (person := roster.find(name)) is not None:
            self._add_rows(np.flatnonzero(roster.people == person), evidence)
            if is_wanted:
                others = roster.names.keys() | (roster.split_ones if person in roster.split_ones else set())
                self.unwanted.rows |= set(np.flatnonzero(np.isin(roster.people, list(others - {person}))).tolist())
        elif not places:
            known = sorted({*enrolled.names, *roster.names.values()})
            hint = f"The names are {some_of(known)}." if known else "For an enrolled person, give --gallery."
            raise WavesmithError(f"{name}: is neither a file, nor anyone's name or label. {hint}")

    def add_examples(self, examples: Sequence[Example], one_voice: bool) -> None:
        """A stretch of an indexed recording stands for whoever speaks in it, and is not read."""
        outside = []
        for example in examples:
            for entry in example.entries if example.is_judged else ():
                self._judged.setdefault(entry.number, []).append(example)
            if example.verdict not in ("yes", "no"):
                continue
            evidence = self.wanted if example.verdict == "yes" else self.unwanted
            if not example.entries:
                outside.append((example.recording, evidence))
            elif (row := self._speaker_in(example)) is not None and row not in evidence.rows:
                self._add_rows(np.array([row]), evidence)
        card = self.model._saved.card
        hearing = hearing_pipeline(self.model._pipeline, one_voice)
        for recording, evidence in outside:
            clips = read_clips(items_of([(recording, None)], self.findings), card.sample_rate, card.least_rate, False)
            for clip, heard in hearing.attempt(clips):
                self.findings.notices += clip.warnings
                if isinstance(heard, AudioError):
                    self.findings.problems.append(Problem(recording.id, heard.kind, heard.cause))
                elif not heard.seconds:
                    self.findings.problems.append(Problem(recording.id, "no_speech", "holds no speech"))
                else:
                    evidence.vectors.append(heard.vector)
                    evidence.seconds += heard.seconds

    def hits(
        self, false_accept: float | None, threshold: float | None, per_file: int | None
    ) -> Iterator[tuple[Entry, Annotation]]:
        """Every turn of each speaker who is accepted, the likeliest speaker first."""
        check_operating_point(false_accept, threshold)
        if not self.wanted.vectors:
            causes = some_of((f"{problem.id}: {problem.cause}" for problem in self.findings.problems), 3)
            raise WavesmithError(f"No example gives a voice to search for. {causes}".strip())
        if not len(self.appearances):
            return
        query = unit_length(np.mean(self.wanted.vectors, 0))
        units = unit_length(self.appearances.profiles.vectors)
        scores = (units @ query).clip(-1, 1)
        if threshold is None:
            threshold = self._threshold(query, units, false_accept)
        is_accepted = (scores >= threshold) & (self.appearances.profiles.windows > 0)
        for other in self.unwanted.vectors:
            is_accepted &= scores > units @ other
        is_accepted[list(self.unwanted.rows)] = False
        is_accepted[list(self.wanted.rows)] = True
        taken: Counter[str] = Counter()
        for row in sorted(np.flatnonzero(is_accepted).tolist(), key=lambda row: -scores[row]):
            entry = self.appearances.entries[row]
            own = self.appearances[row]
            for start, end in own.turns:
                judged = self._judged.get(entry.number, ())
                if not any(_shared(example, [[start, end]]) > (end - start) / 2 for example in judged):
                    taken[entry.recording.path] += 1
                    if taken[entry.recording.path] <= (per_file or np.inf):
                        yield entry, Annotation(start, end, None, float(scores[row]), entry.recording.id, own.channel)

    def _add_rows(self, rows: np.ndarray, evidence: Evidence) -> None:
        evidence.vectors.append(self.appearances.profiles.centre(rows))
        evidence.rows |= set(rows.tolist())
        evidence.seconds += float(self.appearances.seconds[rows].sum())

    def _speaker_in(self, example: Example) -> int | None:
        numbers = [entry.number for entry in example.entries]
        rows = np.flatnonzero(np.isin(self.appearances.profiles.recordings, numbers)).tolist()
        seconds = [_shared(example, self.appearances[row].turns) for row in rows]
        name = example.recording.id
        if not sum(seconds):
            self.findings.problems.append(Problem(name, "no_speech", "holds no speech that the index has"))
        elif max(seconds) < _LEAST_SHARE_OF_EXAMPLE * sum(seconds):
            cause = "holds several voices. Give the times of one person's speech, in a manifest"
            self.findings.problems.append(Problem(name, SEVERAL_VOICES, cause))
        else:
            return int(rows[np.argmax(seconds)])
        return None

    def _threshold(self, query: np.ndarray, units: np.ndarray, rate: float | None) -> float:
        """The index's own people stand in for a gallery's. By default, about one stranger in it is accepted at most."""
        rate = rate or float(f"{np.clip(1 / len(units), _LEAST_DEFAULT_RATE, FALSE_ACCEPT):.1g}")
        profiles = self.appearances.profiles
        rows = np.random.default_rng(0).permutation(np.flatnonzero(profiles.windows))[:_MOST_SURVEYED]
        people = list(map(str, link(profiles.of_rows(rows), np.full(len(rows), NEW))))
        voices = Voices.of(people, people, np.zeros(len(rows), np.uint64), units[rows])
        voices = replace(voices, seconds=self.appearances.seconds[rows])
        if len(voices.names) < 2 and not (len(rows) and self.model._calibration):
            least = (1 + float(np.median(profiles.strangers))) / 2
        else:
            namer = Namer.of(self.model, (voices, Survey.of(voices), Cohort.of(voices)), rate, None, is_claimed=True)
            least = float(namer.thresholds(query[None], [self.wanted.seconds])[0])
            if len(voices.names) >= ENOUGH_PEOPLE or self.model._calibration:
                note(f"Accepting scores from {least:.3f}, for {100 * rate:g}% false accepts among the other speakers.")
                if namer.notices:
                    text = f"The index has too few voices to show a false-accept rate of {rate:g}: it is extrapolated."
                    self.findings.notices.append(Notice("threshold", text))
                return least
        text = (
            f"An index of under {ENOUGH_PEOPLE} people cannot hold a false-accept rate, so the least score is a guess, "
            f"{least:.3f}. Index more recordings, use a model from `wavesmith calibrate`, or give --threshold."
        )
        self.findings.notices.append(Notice("threshold", text))
        return least


def _shared(example: Example, turns: Sequence[Sequence[float]]) -> float:
    """The seconds of those turns that lie within the example."""
    last = example.recording.end or np.inf
    return sum(max(0, min(end, last) - max(start, example.recording.start)) for start, end in turns)

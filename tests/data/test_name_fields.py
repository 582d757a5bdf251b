"""Name lists in the styles of well-known corpora. Each row is a name, its label and its subject."""

import csv
import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavesmith.data.name_fields import find_field, value_of

PEOPLE = ["jackson", "nicolas", "theo", "yweweler", "george", "lucas"]
SOUNDS = ["dog_bark", "siren", "air_conditioner", "drilling", "rain"]
DIGITS = list(product("0123456789", PEOPLE, range(12)))
RANDOM = random.Random(0)
HASHES = [f"{RANDOM.getrandbits(32):08x}" for _ in range(60)]
SOURCES = [(RANDOM.randrange(10_000, 200_000), number % 10, 1 + number % 3) for number in range(200)]
NIGHTS = list(product(["20240501", "20240502", "20240503"], ["053000", "060000", "063000", "070000"]))
RAVDESS = list(product(range(1, 9), (1, 2), (1, 2), (1, 2), range(1, 25)))
EMODB = list(product(["03", "08", "09", "10", "11"], ["a01", "a02", "b01", "b09"], "WFNT", "ab"))

SUBJECTS = {
    "FSDD": [(f"{d}_{who}_{take}.wav", d, who) for d, who, take in DIGITS],
    "FSDD, speaker first": [(f"{d}/{who}_{d}_{take}.wav", d, who) for d, who, take in DIGITS],
    "FSDD, another label": [(f"{d}_{who}_{take}.wav", str(int(d) % 2), who) for d, who, take in DIGITS],
    "take first": [(f"{d}/{take}_{who}.wav", d, who) for d, who, take in DIGITS],
    "named take": [(f"{d}/take{take}-{who}.wav", d, who) for d, who, take in DIGITS],
    "no separator": [(f"{d}/{who}{take}.wav", d, who) for d, who, take in DIGITS],
    "sex first": [(f"{d}/{'fe' * (who < 'l')}male_{who}_{take}.wav", d, who) for d, who, take in DIGITS],
    "AudioMNIST": [(f"{d}_{PEOPLE.index(who) + 1:02d}_{take}.wav", d, who) for d, who, take in DIGITS],
    "named last": [(f"{d}/{take}_speaker_{PEOPLE.index(who)}.wav", d, who) for d, who, take in DIGITS],
    "long labels": [(f"{s}_{who}_{n}.wav", s, who) for s, who, n in product(SOUNDS, PEOPLE, range(3))],
    "one take each": [(f"p{n:02d}_{s}.wav", s, n) for s, n in product(["cough", "breath"], range(1, 9))],
    "Speech Commands": [(f"{w}/{h}_nohash_{n}.wav", w, h) for w, h, n in product(["yes", "no"], HASHES, range(2))],
    "Speech Commands, one take": [(f"{w}/{h}_nohash_0.wav", w, h) for w, h in product(["yes", "no"], HASHES)],
    "EmoDB": [(f"wav/{who}{text}{mood}{take}.wav", mood, who) for who, text, mood, take in EMODB],
    "RAVDESS": [(f"03-01-0{e}-0{i}-0{s}-0{r}-{a:02d}.wav", f"mood{e}", a) for e, i, s, r, a in RAVDESS],
    "RAVDESS in folders": [
        (f"Actor_{a:02d}/03-01-0{e}-0{i}-0{s}-0{r}-{a:02d}.wav", f"mood{e}", a) for e, i, s, r, a in RAVDESS
    ],
    "CREMA-D": [
        (f"{a}_{text}_{e}_XX.wav", e, a) for a, text, e in product(range(1001, 1009), ["DFA", "IEO", "IOM"], "AHS")
    ],
    "ESC-50": [
        (f"audio/{1 + clip % 5}-{clip}-{'ABC'[n]}-{c}.wav", f"sound{c}", clip)
        for clip, c, takes in SOURCES
        for n in range(takes)
    ],
    "UrbanSound8K": [
        (f"sound{c}/{clip}-{c}-0-{n}.wav", f"sound{c}", clip) for clip, c, takes in SOURCES for n in range(takes)
    ],
    "UrbanSound8K in folds": [
        (f"fold{1 + clip % 9}/{clip}-{c}-0-{n}.wav", f"sound{c}", clip % 9)
        for clip, c, takes in SOURCES
        for n in range(takes)
    ],
    "AudioMoth folders": [(f"{s}/{day}_{time}.WAV", "", s) for s in ("marsh", "oak", "pond") for day, time in NIGHTS],
    "AudioMoth names": [(f"site{s}_{day}_{time}.WAV", "", s) for s in "ABC" for day, time in NIGHTS],
    "AudioMoth, one site": [(f"{day}_{time}.WAV", "", day) for day, time in NIGHTS],
}

NO_SUBJECTS = {
    "a counter for each class": [(f"{s}/{s}_{n:03d}.wav", s) for s, n in product(SOUNDS, range(30))],
    "a counter first": [(f"{n:02d}_{s}.wav", s) for s, n in product(["dog", "cat"], range(30))],
    "bare counters": [(f"{s}/{n}.wav", s) for s, n in product(SOUNDS, range(30))],
    "named counters": [(f"{s}/clip{n}.wav", s) for s, n in product(SOUNDS, range(30))],
    "one counter": [(f"rec_{n:04d}.wav", SOUNDS[n % 5]) for n in range(200)],
    "GTZAN": [(f"{s}/{s}.{n:05d}.wav", s) for s, n in product(["blues", "rock"], range(30))],
    "one speaker": [(f"{d}_theo_{take}.wav", d) for d, take in product("0123", range(20))],
    "two speakers": [(f"{who}_{w}_{e}.wav", e) for who, w, e in product(["OAF", "YAF"], PEOPLE, ["sad", "angry"])],
    "the speaker as the label": [(f"{who}/{who}_{take}.wav", who) for who, take in product(PEOPLE, range(9))],
    "a code for the label": [(f"c{SOUNDS.index(s)}_{n}.wav", s) for s, n in product(SOUNDS, range(9))],
    "times of one day": [(f"20240501_{h:02d}_{m}_00.wav", "") for h, m in product(range(24), (10, 30, 50))],
    "parts": [(f"{part}/{n}{part}.wav", "") for part, n in product(["train", "dev", "test"], HASHES)],
    "hashes": [(f"{h}.wav", SOUNDS[n % 2]) for n, h in enumerate(HASHES)],
    "free text": [(" ".join(RANDOM.choices(PEOPLE, k=2 + n % 5)) + ".wav", SOUNDS[n % 2]) for n in range(90)],
}


def assert_found(rows):
    field = find_field({name: label for name, label, _ in rows})
    assert field is not None
    pairs = {(value_of(field, name), subject) for name, _, subject in rows}
    assert len(pairs) == len({value for value, _ in pairs}) == len({subject for _, subject in pairs}), field


@pytest.mark.parametrize("style", SUBJECTS)
def test_the_subject_is_found(style):
    assert_found(SUBJECTS[style])


@pytest.mark.parametrize("style", NO_SUBJECTS)
def test_no_label_take_or_constant_is_taken_for_a_subject(style):
    assert find_field(dict(NO_SUBJECTS[style])) is None


@given(st.permutations(["{label}", "{who}", "{take}", "v2"]), st.sampled_from("_- ."))
def test_the_order_of_the_fields_and_their_separator_make_no_difference(fields, separator):
    form = separator.join(fields) + ".wav"
    rows = product(["yes", "no", "stop"], PEOPLE, range(4))
    assert_found([(form.format(label=label, who=who, take=take), label, who) for label, who, take in rows])


@given(st.dictionaries(st.text("ab1_/-.²", max_size=9), st.sampled_from(["", "a", "b"]), max_size=9))
def test_any_names_give_a_field_that_repeats_or_none(labels):
    field = find_field(labels)
    assert field is None or 2 < len({value_of(field, name) for name in labels}) < len(labels)


def test_a_measured_label_may_be_the_same_for_all_of_a_subject():
    ages = {f"{who}_{take}.wav": str(20 + number) for number, who in enumerate(PEOPLE) for take in range(3)}
    assert find_field(ages, are_classes=False) == "field 1 of 2"


@pytest.mark.parametrize("corpus", ["emodb", "meows", "cries", "motors", "hearts"])
def test_real_names_give_their_manifests_groups(corpus, shared):
    with (shared / corpus / "manifest.csv").open() as file:
        assert_found([row[:3] for row in list(csv.reader(file))[1:]])

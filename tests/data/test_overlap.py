import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

import wavesmith
from wavesmith.data.corpus import load_corpus
from wavesmith.data.overlap import footprints, shares_audio, shares_recording
from wavesmith.data.splits import group_ids
from wavesmith.metrics.caveats import as_stored, caveat, is_leaked
from wavesmith.models.provenance import Provenance
from wavesmith.notices import Notice


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stereo")
    for number in range(3):
        noise = np.random.default_rng(number).normal(0, 0.1, (48_000, 2))
        wavfile.write(folder / f"{number}.wav", 16_000, noise.astype(np.float32))
    shutil.copy(folder / "0.wav", folder / "copy.wav")
    return folder


def listed(folder, *rows):
    path = folder / f"{abs(hash(rows))}.csv"
    path.write_text("\n".join(["path,channel,start,end", *rows]))
    return load_corpus(path)


def test_channels_of_a_recording_are_one_group_also_when_prepared(stereo, tmp_path):
    corpus = listed(stereo, "0.wav,0,0,3", "0.wav,1,0,3", "1.wav,0,0,3", "1.wav,1,0,3", "copy.wav,1,1,2")
    wavesmith.prepare(corpus.source, out=tmp_path / "packed")
    for each in (corpus, load_corpus(tmp_path / "packed")):
        groups = group_ids(each)
        assert (groups == groups[0]).tolist() == [True, True, False, False, True] and groups[2] == groups[3]


def test_another_channel_or_the_mix_of_a_trained_recording_is_a_leak(stereo):
    seen = Provenance.of(None).adding("training", listed(stereo, "0.wav,0,0,3"))
    (warning,) = seen.leaks(listed(stereo, "copy.wav,1,0,3", "1.wav,0,0,3"), "test")
    assert warning.kind == "leak" and warning.startswith("1 of 2 test recordings")
    assert seen.has_heard(load_corpus(stereo), "training").tolist() == [True, False, False, True]


def test_a_shifted_segment_shares_audio_and_the_next_one_does_not(stereo):
    enrolled = footprints(listed(stereo, "0.wav,0,1,2"))
    tested = footprints(listed(stereo, "0.wav,0,1.01,2.01", "copy.wav,1,0.5,1.5", "0.wav,0,2,3", "1.wav,0,1,2"))
    assert shares_audio(tested, enrolled).tolist() == [True, True, False, False]
    assert shares_recording(tested, enrolled).tolist() == [True, True, True, False]


SPANS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(1, 4)), max_size=6)


@given(SPANS, SPANS)
def test_sharing_audio_is_having_a_moment_in_common(these, those):
    def prints(spans):
        return np.array([(key, key, start, start + size) for key, start, size in spans], np.uint64).reshape(-1, 4)

    covered = {(key, start + step) for key, start, size in those for step in range(size)}
    expected = [any((key, start + step) in covered for step in range(size)) for key, start, size in these]
    assert shares_audio(prints(these), prints(those)).tolist() == expected


def test_a_stored_leak_is_known_by_its_kind_whatever_it_says():
    def stored(kind, text):
        return json.loads(json.dumps(as_stored({"warnings": ["Few clips.", Notice(kind, text)]})))

    assert is_leaked(stored("leak", "Anything."))
    assert not is_leaked(stored("damage", "A file is named so the figures flatter it."))
    assert caveat(stored("no_groups", "Anything.")) == "may not hold for new subjects"


@pytest.mark.parametrize(
    "warning",
    [
        "2 of 9 test speakers were trained on (a, b), so the figures flatter it.",
        "12 validation reads are trained on, so the figures flatter the model.",
        "Validation chunks may share reads with training chunks, so the figures may flatter the model.",
    ],
)
def test_a_leak_that_an_older_release_stored_is_still_one(warning):
    assert is_leaked({"warnings": [warning]})

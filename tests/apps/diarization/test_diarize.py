"""Diarization from end to end, on synthetic voices, with a model whose scores are known."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import resample_poly

import wavesmith
from conversations import conversation, write_pyannote_checkpoint, write_sound, write_whistlers
from support import ROOT, TALKERS
from wavesmith.data.formats.rttm import read_rttm, rttm_text
from wavesmith.metrics.diarization import diarization_errors
from wavesmith.timed import Annotation

A, B, C = TALKERS
TRACKS, TURNS = conversation([A, B, C, A, C, B, A, B, C])
TALK = TRACKS.sum(1)


@pytest.fixture(scope="module")
def model(diarizer_run):
    return wavesmith.load(diarizer_run)


@pytest.fixture
def folder(tmp_path):
    write_sound(tmp_path / "talks/day 1/talk.wav", TALK)
    return tmp_path / "talks"


def turns_of(recording, turns):
    return [replace(turn, recording=recording) for turn in turns]


def error(turns, reference=TURNS):
    return diarization_errors(reference, turns, collar=0.25).rate


@pytest.mark.parametrize("gain", [1, 1e-3])
def test_the_speakers_are_counted_and_placed_however_quiet(model, gain):
    result = model.diarize(TALK * gain)
    assert [speaker.label for speaker in result.speakers] == ["speaker1", "speaker2", "speaker3"]
    assert error(result.turns) < 0.1
    assert [speaker.share for speaker in result.speakers] == pytest.approx([1 / 3] * 3, abs=0.05)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"speakers": 1}, 1),
        ({"speakers": 5}, 5),
        ({"max_speakers": 2}, 2),
        ({"min_speakers": 4}, 4),
        ({"max_speakers": 6}, 3),
    ],
)
def test_a_count_or_its_bounds_are_kept(model, options, count):
    assert len(model.diarize(TALK, **options).speakers) == count


@pytest.mark.parametrize(("turns", "seconds"), [(6, 4), (2, 4), (1, 1)])
def test_one_speaker_stays_one(model, turns, seconds):
    assert len(model.diarize(conversation([A] * turns, seconds)[0][:, 0]).speakers) == 1


@pytest.mark.parametrize("samples", [np.zeros(48000), np.random.default_rng(0).normal(0, 0.1, 48000), np.zeros(80)])
def test_no_speech_gives_no_turns_and_says_so(model, samples):
    result = model.diarize(samples)
    assert result.turns == result.speakers == () and "no speech" in result.warnings[0]


def test_too_little_speech_for_the_count_is_reported(model):
    result = model.diarize(conversation([A], seconds=1.5)[0][:, 0], speakers=3)
    assert len(result.speakers) == 1 and "only 1 speaker(s), not 3" in result.warnings[0]


def test_a_speaker_on_each_channel_overlaps_despite_crosstalk(model, tmp_path):
    tracks, turns = conversation([A, B] * 3, pause=1)
    tracks[:, 1] = np.roll(tracks[:, 1], -32000)
    turns = [turn if turn.speaker == f"voice{A}" else Annotation(turn.start - 2, turn.end - 2, "b") for turn in turns]
    call = write_sound(tmp_path / "call.wav", tracks + 0.05 * tracks[:, ::-1])
    result = model.diarize(call)
    assert [speaker.channel for speaker in result.speakers] == [0, 1] and error(result.turns, turns) < 0.05
    assert {speaker.channel for speaker in model.diarize(call, channels="mix").speakers} == {None}


@pytest.mark.parametrize("other", [0.7, 0, -1])
def test_one_sound_on_two_channels_is_not_split(model, other):
    result = model.diarize(np.stack([TALK, other * TALK], 1))
    assert len(result.speakers) == 3 and error(result.turns) < 0.1


def test_times_are_the_files_own(model, tmp_path):
    write_sound(tmp_path / "talk.wav", resample_poly(TALK, 441, 160), 44100)
    assert error(model.diarize(tmp_path / "talk.wav").turns) < 0.1
    (tmp_path / "parts.csv").write_text("path,start,end\ntalk.wav,15.5,45.5\n")
    (result,) = model.diarize_all(tmp_path / "parts.csv").values()
    assert (result.start, result.end) == (15.5, 45.5) and error(result.turns, TURNS[3:]) < 0.1


def test_rttm_and_csv_hold_the_same_turns_and_a_broken_file_is_passed_over(cli, diarizer_run, folder, tmp_path):
    (folder / "broken.wav").write_bytes(b"RIFF, and no more")
    for name in ("out.rttm", "out.csv") * 2:
        code, output, errors = cli("diarize", diarizer_run, folder, "--out", tmp_path / name)
        assert code == 0 and "speaker3" in output and "broken.wav" in errors
    turns = read_rttm(tmp_path / "out.rttm")["day_1/talk"]
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert error(turns) < 0.1 and {row["path"] for row in rows} == {"day 1/talk.wav"}
    assert [(float(row["start"]), float(row["end"]), row["speaker"]) for row in rows] == [
        (start, pytest.approx(end), speaker) for start, end, speaker in turns
    ]


def test_a_reference_is_never_replaced(cli, diarizer_run, folder):
    (folder / "talk.rttm").write_text(rttm_text(turns_of("talk", TURNS)))
    code, _, errors = cli("diarize", diarizer_run, folder, "--out", folder / "talk.rttm")
    assert (
        code == 2
        and "left alone" in errors
        and (folder / "talk.rttm").read_text() == rttm_text(turns_of("talk", TURNS))
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--speakers=0"], "from 1 to"),
        (["--speakers=2", "--max-speakers=3"], "not both"),
        (["--min-speakers=3", "--max-speakers=2"], "more than"),
        (["--out=turns.doc"], "must end in"),
        (["--verbatim"], "only to a CSV"),
        (["--segmentation=nowhere"], "nowhere"),
    ],
)
def test_mistakes_are_named(cli, diarizer_run, folder, tmp_path, flags, cause):
    code, _, errors = cli("diarize", diarizer_run, folder, "--out", tmp_path / "out.rttm", *flags)
    assert code == 2 and cause in errors and not (tmp_path / "out.rttm").exists()


def test_two_files_cannot_share_a_name_in_an_rttm(cli, diarizer_run, folder, tmp_path):
    shutil.copy(folder / "day 1/talk.wav", folder / "day 1/talk.flac")
    assert "would share the name" in cli("diarize", diarizer_run, folder, "--out", tmp_path / "out.rttm")[2]


def test_evaluate_gives_der_within_the_scored_regions(cli, diarizer_run, folder):
    """The reference misnames one turn of nine, and has one more in a pause."""
    wrong = [*TURNS[:-1], replace(TURNS[-1], label="other"), Annotation(40.1, 40.9, "other")]
    (folder / "all.rttm").write_text(rttm_text(turns_of("talk", wrong) + turns_of("lost", TURNS)))
    whole = json.loads(cli("evaluate", diarizer_run, folder, "--speakers=3", "--json")[1])
    assert whole["der"] == pytest.approx(whole["missed"] + whole["false_alarm"] + whole["confusion"])
    assert 3.5 < whole["confusion"] * 36.8 < 5.5 and whole["speech_seconds"] == pytest.approx(36.8)
    assert whole["collar"] == whole["right_counts"] == 0 and [entry["id"] for entry in whole["problems"]] == ["lost"]
    (folder / "all.uem").write_text("talk 1 0 40\n")
    part = wavesmith.evaluate(diarizer_run, folder, collar=0.25, speakers=3)
    assert part["der"] < 0.05 and part["speech_seconds"] == pytest.approx(8 * 3.5) and part["right_counts"] == 1
    assert "0.25 s on each side" in cli("evaluate", diarizer_run, folder, "--collar=0.25")[1]
    assert "does not apply" in cli("evaluate", diarizer_run, folder, "--collar=0.25", "--norm=s")[2]


def test_a_gallery_names_its_people_and_no_stranger(cli, model, diarizer_run, folder, tmp_path):
    write_whistlers(tmp_path / "people", [B, C])
    wavesmith.enrol(diarizer_run, tmp_path / "people", out=tmp_path / "gallery")
    speakers = model.diarize(TALK, gallery=wavesmith.load(tmp_path / "gallery"), threshold=0.7).speakers
    assert [speaker.score for speaker in speakers] == pytest.approx([0, 1, 1], abs=0.1)
    command = ["diarize", diarizer_run, folder, "--out", tmp_path / "out.rttm"]
    for _ in range(2):
        assert cli(*command, "--gallery", tmp_path / "gallery", "--threshold=0.7")[0] == 0
    (turns,) = read_rttm(tmp_path / "out.rttm").values()
    assert list(dict.fromkeys(turn.speaker for turn in turns)) == ["speaker1", f"synthetic{B}", f"synthetic{C}"]
    assert "need --gallery" in cli(*command[:-1], tmp_path / "out.csv", "--false-accept=0.1")[2]
    command[1] = ROOT / "tests/stored/format-1/presets/speaker-fast"
    assert "other weights" in cli(*command, "--gallery", tmp_path / "gallery")[2]


WITHOUT_TORCH = """
import sys, wavesmith
model, segmentation, folder, out = sys.argv[1:]
wavesmith.diarize(model, folder, out=out + ".rttm")
wavesmith.diarize(model, folder, out=out + ".html", segmentation=segmentation)
assert "torch" not in sys.modules
"""


def test_exported_models_diarize_without_torch(diarizer_run, folder, tmp_path):
    wavesmith.import_model(write_pyannote_checkpoint(tmp_path / "a.ckpt"), out=tmp_path / "imported")
    wavesmith.export_model(tmp_path / "imported", out=tmp_path / "segmentation")
    arguments = [diarizer_run, *(tmp_path / name for name in ("segmentation", "talks", "out"))]
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], check=True)
    assert error(read_rttm(tmp_path / "out.rttm")["day_1/talk"]) < 0.1


def test_subtitles_follow_their_transcript_and_never_replace_it(diarizer_run, folder, tmp_path, cli):
    transcript = tmp_path / "words.srt"
    command = ("diarize", diarizer_run, folder, "--speakers=1", "--workers=1", "--transcript", transcript, "--out")
    for text in ("Hello", "Good morning"):
        transcript.write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n")
        assert cli(*command, tmp_path / "named.vtt")[0] == 0
        assert (tmp_path / "named.vtt").read_text().endswith(f"00:00:02.000\n<v speaker1>{text}\n\n")
    code, _, message = cli(*command, transcript, "--overwrite")
    assert code == 2 and "is also an input" in message

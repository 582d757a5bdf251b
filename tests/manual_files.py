"""Synthetic stand-ins for the files that the manual speaks of, and small models in place of its downloads."""

import json
import shutil
from functools import partial

import numpy as np
import torch
from torch import nn

import wavesmith
from bonito_models import READS, dorado_folder
from conversations import conversation, write_pyannote_checkpoint, write_sound, write_whistle_model, write_whistlers
from support import ROOT, TALKERS
from wavesmith.audio.synthetic import noise, write_voices, write_wav, write_words
from wavesmith.files import write_csv
from wavesmith.tasks.anomaly.demo import write_pump
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_chunks, write_reads
from wavesmith.tasks.detector.demo import write_calls

STORED = ROOT / "tests/stored"
SPEECH = [(1.0, 5.0, "Good morning."), (6.0, 10.0, "And to you.")]


def stored(name):
    return partial(shutil.copytree, STORED / name)


def words(speakers):
    return partial(write_words, speakers=speakers, words=4)


def voice(speaker):
    def write(path):
        write_voices(path.parent / ".voice", range(speaker, speaker + 1), sessions=1, clips=1)
        next((path.parent / ".voice").glob(f"*{speaker}/*/*.wav")).rename(path)

    return write


def meeting(path, order=(*TALKERS, *TALKERS)):
    tracks, turns = conversation(order)
    write_sound(path, tracks.sum(1))
    return turns


def meetings(folder):
    for number, name in enumerate(("monday", "tuesday", "wednesday")):
        meeting(folder / f"{name}.wav", 2 * (TALKERS[number], TALKERS[number - 1]))


def marked_meetings(folder):
    turns = meeting(folder / "a.wav")
    lines = [f"SPEAKER a 1 {turn.start} {turn.end - turn.start} <NA> <NA> {turn.name} <NA> <NA>\n" for turn in turns]
    (folder / "a.rttm").write_text("".join(lines))


def whisper_json(path):
    path.write_text(json.dumps({"segments": [{"start": a, "end": b, "text": text} for a, b, text in SPEECH]}))


def gallery(path):
    people = write_whistlers(path.parent / ".people", range(100, 116))
    wavesmith.enrol(write_whistle_model(path.parent / ".whistle"), people, out=path, workers=1)


def segmentation(path):
    wavesmith.import_model(write_pyannote_checkpoint(path.parent / "pytorch_model.bin"), out=path)


def backgrounds(folder, seed):
    for number in range(2):
        write_wav(folder / f"{number}.wav", 0.1 * noise(80_000, np.random.default_rng([seed, number])))


def trials(path):
    first, second, third = sorted(path.parent.glob("test-voices/*/*/*.wav"))[:3]
    first, second, third = (clip.relative_to(path.parent / "test-voices") for clip in (first, second, third))
    path.write_text(f"1 {first} {second}\n0 {first} {third}\n")


def speeds(path, seed):
    rows = []
    for number, rpm in enumerate(np.random.default_rng(seed).uniform(6000, 18_000, 20).round()):
        clip = path.parent / path.stem / f"{number}.wav"
        write_wav(clip, 0.3 * np.sin(2 * np.pi * rpm / 60 * np.arange(8000) / 16_000))
        rows.append((clip, rpm))
    write_csv(path, ("path", "rpm"), rows)


def study(path):
    write_words(path.parent / "study", range(8), words=4)
    emotions = dict(zip(("word0", "word1", "word2", "word3"), ("angry", "happy", "neutral", "sad"), strict=True))
    clips = sorted(clip.relative_to(path.parent) for clip in path.parent.glob("study/*/*/*.wav"))
    write_csv(path, ("path", "label", "speaker"), [(clip, emotions[clip.parts[1]], clip.parts[2]) for clip in clips])


def archive(folder):
    """SITE/DATE_TIME.wav, as recorders name their files."""
    write_calls(folder, range(36))
    for number, path in enumerate(sorted(folder.glob("*.wav"))):
        site = folder / ("marsh", "ridge")[number % 2]
        site.mkdir(exist_ok=True)
        path.rename(site / f"20240510_0{4 + number // 12}{number:02d}00.wav")
        path.with_suffix(".txt").unlink()


def hits(path):
    write_calls(path.parent / ".calls", range(2))
    wavesmith.index("spectrum", path.parent / ".calls", out=path.parent / "index", workers=1)
    wavesmith.search(path.parent / "index", path.parent / ".calls/synthetic000.wav", out=path)


def reads(folder, reference="genome.fasta"):
    write_reads(folder / "barcode01/a.slow5", folder.parent / reference, generate_levels(), count=4, bases=600)


def resemblyzer(path):
    torch.manual_seed(0)
    state = nn.ModuleDict({"lstm": nn.LSTM(40, 16), "linear": nn.Linear(16, 16)}).state_dict()
    torch.save({"model_state": state}, path)


def dorado(folder):
    dorado_folder(folder, "v5", READS | {"run_info": {"sample_type": "dna", "sample_rate": 4000}})


WRITERS = {
    "voices": partial(write_voices, speakers=range(8), clips=1, seconds=1.2),
    "test-voices": partial(write_voices, speakers=range(100, 104), clips=1),
    "trials.txt": trials,
    "a.wav": voice(100),
    "a.m4a": voice(100),
    "b.wav": voice(101),
    "long.wav": voice(102),
    "people": partial(write_whistlers, speakers=range(100, 116)),
    "meeting.m4a": meeting,
    "call.m4a": meeting,
    "talk.wav": meeting,
    "meetings": meetings,
    "programmes": meetings,
    "marked-meetings": marked_meetings,
    "whisper.json": whisper_json,
    "staff": gallery,
    "gallery": gallery,
    "clips": words(range(8)),
    "recordings": words(range(8, 16)),
    "test-clips": words(range(100, 104)),
    "new-clips": words(range(104, 106)),
    "examples": words(range(1)),
    "study.csv": study,
    "speeds.csv": partial(speeds, seed=0),
    "test-speeds.csv": partial(speeds, seed=1),
    "noises": partial(backgrounds, seed=0),
    "rooms": words(range(1)),
    "background": partial(backgrounds, seed=1),
    "test-background": partial(backgrounds, seed=2),
    "normal-sound": partial(write_pump, counts={"normal": 24}, seed=0),
    "test-sound": partial(write_pump, counts={"normal": 6, "whine": 6}, seed=1),
    "annotated": partial(write_calls, recordings=range(8)),
    "test-annotated": partial(write_calls, recordings=range(30, 32)),
    "archive": archive,
    "hits.csv": hits,
    "chunks": lambda folder: write_chunks(folder, generate_levels(), range(60)),
    "reads": reads,
    "pod5": reads,
    "held-out": reads,
    "calls.bam": lambda path: (reads(path.parent / "pod5"), wavesmith.basecall("caller", "pod5", out=path)),
    "encoder.pt": resemblyzer,
    "deployed": stored("format-2/work/exported-speaker"),
    "campplus": write_whistle_model,
    "segmentation-3.0": segmentation,
    "whisper-tiny": stored("format-2/presets/whisper"),
    "ced-tiny": stored("format-2/presets/whisper"),
    "dna_r10.4.1_e8.2_400bps_hac@v5.0.0": dorado,
}
"""A local path comes before a released model's name, so nothing is downloaded."""

TRAINABLE = {"campplus": stored("format-1/presets/speaker-fast/model")}
"""For --init, which takes no export."""

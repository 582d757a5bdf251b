"""How often `enrol --name` accepts a recording of two people, and refuses a clip of one, in SPEAKER folders."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import report
from scipy.io import wavfile
from scipy.signal import resample_poly

import wavesmith
from wavesmith.audio.decode import read_audio
from wavesmith.console import silenced


def in_turn(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([first, second])


def as_a_call(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))], 1)


def at_once(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each is on a channel of its own."""
    length = max(len(first), len(second))
    return np.stack([np.pad(samples, (0, length - len(samples))) for samples in (first, second)], 1)


def share_refused(model: Path, recordings: list[np.ndarray], is_telephone: bool) -> float:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "clips"
        folder.mkdir()
        rate = 8000 if is_telephone else 16000
        for number, samples in enumerate(recordings):
            wavfile.write(folder / f"{number}.wav", rate, resample_poly(samples, rate, 16000).astype(np.float32))
        # So short a clip is always accepted, so the command has a result even if it refuses all the others.
        wavfile.write(folder / "one.wav", 16000, recordings[0].reshape(len(recordings[0]), -1)[8000:32000, 0])
        with silenced(True):
            result = wavesmith.enrol(model, folder, out=Path(temporary) / "gallery", name="someone", workers=1)
    return sum(problem["kind"] == "several_voices" for problem in result["problems"]) / len(recordings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clips", type=int, default=1000, help="the most clips of one person")
    parser.add_argument("--pairs", type=int, default=200, help="the recordings of two people, of each kind")
    parser.add_argument("--telephone", action="store_true", help="write them at 8 kHz")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    speakers = [sorted(folder.rglob("*.opus")) for folder in sorted(options.data.iterdir()) if folder.is_dir()]
    paths = random.permutation([path for own in speakers for path in own])[: options.clips]
    clips = [read_audio(path).astype(np.float32) for path in paths]
    report(figure="one_speaker_refused", share=share_refused(options.model, clips, options.telephone), of=len(clips))
    chosen = (random.choice(len(speakers), 2, replace=False) for _ in range(options.pairs))
    pairs = [[read_audio(random.choice(speakers[one])).astype(np.float32) for one in two] for two in chosen]
    for join in (in_turn, as_a_call, at_once):
        refused = share_refused(options.model, [join(*pair) for pair in pairs], options.telephone)
        report(figure=f"two_speakers_{join.__name__}_accepted", share=1 - refused, of=len(pairs))

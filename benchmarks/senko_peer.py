"""senko's turns and time on decoded recordings. It runs in senko's own environment, so it imports nothing of ours.

Usage: python senko_peer.py RECORDINGS.npz RESULT.json REPEATS
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import senko

recordings = dict(np.load(sys.argv[1]))
diarizer = senko.Diarizer(device="cpu", warmup=False)
diarizer.diarize_samples(next(iter(recordings.values())))
times = []
for _ in range(int(sys.argv[3])):
    started = time.perf_counter()
    results = {name: diarizer.diarize_samples(samples) or {} for name, samples in recordings.items()}
    times.append(time.perf_counter() - started)
turns = {
    name: [(float(turn["start"]), float(turn["end"]), turn["speaker"]) for turn in result.get("raw_segments", [])]
    for name, result in results.items()
}
Path(sys.argv[2]).write_text(json.dumps({"seconds": min(times), "turns": turns}))

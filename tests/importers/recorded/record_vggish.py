"""Record what Google's own mel_features.py, from tensorflow/models, makes of a signal.

usage: PYTHONPATH=tests:MODELS/research/audioset/vggish python tests/importers/recorded/record_vggish.py
"""

import json
from pathlib import Path

from mel_features import log_mel_spectrogram

from support import sweeps

edges = {"num_mel_bins": 64, "lower_edge_hertz": 125, "upper_edge_hertz": 7500}
features = log_mel_spectrogram(sweeps(0.3), audio_sample_rate=16_000, log_offset=0.001, **edges).round(4)
recorded = {"frames": len(features), "ends": features[[0, -1]].tolist()}
Path(__file__).with_name("vggish.json").write_text(json.dumps(recorded) + "\n")

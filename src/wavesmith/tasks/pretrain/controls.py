"""What a probe's figure must be held against: the same encoder untrained, and plain log-mel."""

import numpy as np
import torch
from torch.optim.swa_utils import update_bn

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data.corpus import Corpus
from wavesmith.inference.runtime import Runtime
from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.nn.frontend import LogMel, MelSettings
from wavesmith.settings import check
from wavesmith.tasks.pretrain.frames import FrameReader
from wavesmith.tasks.pretrain.network import FrameNetwork
from wavesmith.tasks.pretrain.settings import PretrainSettings

_MEL = MelSettings(bands=64, low_hz=20, scale="htk", floor=1e-6, subtract_mean=0)
_CALIBRATION_BATCHES, _CALIBRATION_CLIPS = 8, 16


def controls(saved: SavedModel, runtime: Runtime, corpus: Corpus) -> dict[str, FrameReader]:
    """The untrained encoder has the run's first weights, and batch-norm statistics from `corpus`."""
    device = runtime.device if isinstance(runtime, TorchRuntime) else torch.device("cpu")
    settings, random = check(PretrainSettings, saved.card.settings, saved.folder), np.random.default_rng(0)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.training.seed)
        untrained = FrameNetwork(settings).to(device).eval()
    drawn = random.integers(len(corpus), size=(_CALIBRATION_BATCHES, _CALIBRATION_CLIPS))
    update_bn((torch.from_numpy(corpus.random_crops(i, SAMPLE_RATE, random)).float() for i in drawn), untrained, device)
    mel = LogMel(_MEL).to(device)
    return {
        "untrained": FrameReader(TorchRuntime(untrained, device), settings.samples_a_frame),
        "log_mel": FrameReader(TorchRuntime(lambda *batch: mel(*batch)[0], device), _MEL.hop),
    }

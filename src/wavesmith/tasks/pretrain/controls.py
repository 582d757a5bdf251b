"""What a probe's figure must be held against: the same encoder untrained, and plain log-mel."""

import torch

from wavesmith.inference.runtime import Runtime
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.nn.frontends.mel import LogMel, MelSettings
from wavesmith.nn.networks import FrameNetwork, FrameNetworkSettings
from wavesmith.tasks.pretrain.frames import FrameReader

_MEL = MelSettings(bands=64, low_hz=20, scale="htk", floor=1e-6, subtract_mean=0)


def controls(saved: SavedModel, runtime: Runtime) -> dict[str, FrameReader]:
    """The untrained encoder is the run's own at step 0. Fitting its batch-norm to data would weaken it."""
    device = runtime.device if isinstance(runtime, TorchRuntime) else torch.device("cpu")
    settings = saved.card.tables(FrameNetworkSettings, saved.folder)
    mel = LogMel(_MEL).to(device)
    readers = {"log_mel": FrameReader(TorchRuntime(lambda *batch: mel(*batch)[0], device), _MEL.hop)}
    if not settings.encoder.is_trainable:  # somebody else's graph has no untrained form
        return readers
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(saved.card.settings.get("training", {}).get("seed", 0))
        untrained = FrameNetwork(settings).to(device).eval()
    return {"untrained": FrameReader(TorchRuntime(untrained, device), settings.samples_a_frame)} | readers

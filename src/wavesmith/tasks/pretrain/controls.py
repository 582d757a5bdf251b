"""What a probe's figure must be held against: the same encoder untrained, and plain log-mel."""

import torch

from wavesmith.inference.runtime import Runtime
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.nn.frontends.mel import LogMel, MelSettings
from wavesmith.nn.networks import FrameNetwork, FrameNetworkSettings
from wavesmith.settings import updated
from wavesmith.tasks.pretrain.frames import FrameReader

_MEL = MelSettings(bands=64, low_hz=20, scale="htk", floor=1e-6, subtract_mean=0)


def controls(saved: SavedModel, runtime: Runtime) -> dict[str, FrameReader]:
    """The untrained encoder is the run's own at step 0. Fitting its batch-norm to data would weaken it."""
    device = runtime.device if isinstance(runtime, TorchRuntime) else torch.device("cpu")
    settings = saved.card.tables(FrameNetworkSettings, saved.folder)
    rate = saved.card.sample_rate
    bands = updated(_MEL, _MEL.at_rate(rate) | {"sample_rate": rate})
    mel = LogMel(bands).to(device)
    readers = {"log_mel": FrameReader(TorchRuntime(lambda *batch: mel(*batch)[0], device), bands.hop, rate)}
    if not settings.encoder.is_trainable:  # somebody else's graph has no untrained form
        return readers
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(saved.card.settings.get("training", {}).get("seed", 0))
        untrained = FrameNetwork(settings).to(device).eval()
    return {"untrained": FrameReader.of(saved.card, TorchRuntime(untrained, device))} | readers

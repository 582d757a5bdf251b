"""The presets perch and birdnet, on small graphs with the inputs and outputs of the released ones."""

import numpy as np
import pytest
import torch
from torch import nn

import wavesmith

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Network(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs
        self.conv = nn.Conv1d(1, 6, 64, 64)
        self.head = nn.Linear(6, 3)

    def embed(self, samples):
        if "embedding" not in self.outputs:  # BirdNET scales its input itself, and so divides silence by zero.
            samples = samples / samples.abs().amax(1, keepdim=True)
        return self.conv(samples[:, None]).relu().mean(2)

    def forward(self, samples):
        embedding = self.embed(samples)
        others = {"label": self.head(embedding), "spatial_embedding": embedding[:, None, None] + 1}
        return tuple(others.get(name, embedding) for name in self.outputs)


def imported(folder, preset, samples, outputs):
    torch.manual_seed(0)
    network = Network(outputs)
    axes = {"inputs": {0: "batch"} if samples else {0: "batch", 1: "samples"}}
    options = {"input_names": ["inputs"], "output_names": outputs, "dynamic_axes": axes, "dynamo": False}
    torch.onnx.export(network, (torch.ones(1, samples or 640),), folder / "released.onnx", **options)
    wavesmith.import_model(folder / "released.onnx", out=folder / "model", config=preset)
    return network


@pytest.mark.parametrize(
    ("preset", "samples", "outputs", "rate", "seconds"),
    [
        ("perch", 160_000, ["spatial_embedding", "embedding", "label"], 32_000, 5),
        ("birdnet", 144_000, ["label"], 48_000, 3),
        ("birdnet", None, ["embeddings", "label"], 32_000, 3),
    ],
)
@torch.no_grad()
def test_each_patch_is_embedded_at_the_rate_and_level_of_training(preset, samples, outputs, rate, seconds, tmp_path):
    network = imported(tmp_path, preset, samples, outputs)
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    size = seconds * rate
    signal = np.linspace(0.002, 0.05, 3 * size) * np.random.default_rng(0).standard_normal(3 * size) + 0.01
    signal = signal.astype(np.float16).astype(np.float32)
    signal[2 * size :] = 0
    patches = torch.from_numpy(signal).unfold(0, size, size // 2)[:-1]
    if preset == "perch":
        patches = patches - patches.mean(1, keepdim=True)
        patches = 0.25 * patches / patches.abs().amax(1, keepdim=True)
    for folder in ("model", "exported"):
        found = wavesmith.load(tmp_path / folder).features(signal, sample_rate=rate)
        np.testing.assert_allclose(found[:-1], network.embed(patches), atol=1e-4)
        assert np.isfinite(found[-1]).all()


@pytest.mark.parametrize(("preset", "samples"), [("perch", 144_000), ("birdnet", 160_000)])
def test_the_wrong_preset_is_refused(preset, samples, tmp_path):
    with pytest.raises(wavesmith.WavesmithError, match=f"its input has the shape .*{samples}"):
        imported(tmp_path, preset, samples, ["embedding"])

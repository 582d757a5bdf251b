"""EfficientAT's ONNX files, against its recipe written with torch.stft, on a small network of its shape."""

import numpy as np
import pytest
import torch
from torch import nn

import wavesmith
from wavesmith.apps.search.encoders import window_encoder
from wavesmith.importers.onnx_encoder import trunk_model
from wavesmith.models.store import read_model
from wavesmith.tasks.common.frozen_encoder import frozen_network

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SIGNAL = np.random.RandomState(0).standard_normal(32_000) * np.sin(np.arange(32_000) / 2000) + np.sin(np.arange(32_000))
SIGNAL = (0.05 * (SIGNAL - SIGNAL.mean()) / SIGNAL.std()).astype(np.float16).astype(np.float32)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(1, 3, 3, 2, 1), nn.ReLU(), nn.Conv2d(3, 2, 3, 2, 1))
        self.rest = nn.Sequential(nn.Conv2d(2, 8, 1), nn.Conv2d(8, 8, 3, 2, 1, groups=8), nn.ReLU())
        self.head = nn.Linear(8, 5)

    def forward(self, spectrogram):
        features = self.rest(self.trunk(spectrogram)).mean((2, 3))
        return self.head(features), features


def spectrogram():
    emphasised = torch.from_numpy(SIGNAL[1:] - 0.97 * SIGNAL[:-1])
    taper = torch.hann_window(800, periodic=False)
    power = torch.stft(emphasised, 1024, 320, 800, taper, return_complex=True).abs() ** 2
    mels = 1127 * np.log(1 + np.arange(513) * 32_000 / 1024 / 700)
    edges = np.linspace(0, 1127 * np.log(1 + 15_000 / 700), 130)
    filters = torch.tensor(np.array([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(128)]))
    return ((filters.float() @ power + 1e-5).log()[None, None] + 4.5) / 5


@pytest.mark.parametrize("axes", [{"spec": {3: "frames"}}, None])
@torch.no_grad()
def test_it_gives_the_embedding_at_32_khz_and_an_index_takes_its_middle(axes, tmp_path):
    torch.manual_seed(0)
    network = Network()
    options = {"input_names": ["spec"], "dynamic_axes": axes, "dynamo": False}
    torch.onnx.export(network, (torch.zeros(1, 1, 128, 100),), tmp_path / "mn.onnx", **options)
    wavesmith.import_model(tmp_path / "mn.onnx", out=tmp_path / "model", config="efficientat")
    wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
    middle = network.trunk(spectrogram()).mean(-1).ravel().numpy()
    layers, _ = frozen_network(trunk_model(read_model(tmp_path / "model")), 32_000, level=False)
    np.testing.assert_allclose(layers.embed(torch.from_numpy(SIGNAL)[None])[0], middle, atol=1e-3)
    for folder in ("model", "exported"):
        model = wavesmith.load(tmp_path / folder)
        np.testing.assert_allclose(model.features(SIGNAL, sample_rate=32_000), network(spectrogram())[1], atol=1e-3)
        row = window_encoder(model)(0.01 * SIGNAL[None], np.array([32_000]))[0]
        np.testing.assert_allclose(row[320:384], 28 * middle / np.sqrt(np.mean(middle**2)), atol=0.55)

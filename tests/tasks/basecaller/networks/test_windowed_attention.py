import pytest
import torch

from wavesmith.tasks.basecaller.networks.windowed_transformer import windowed_attention


@pytest.mark.parametrize("window", [(0, 0), (3, 0), (0, 5), (127, 128), (400, 1)])
@pytest.mark.parametrize("tokens", [1, 128, 129, 300])
def test_each_token_attends_to_its_window_alone(tokens, window):
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 2, 2, tokens, 4, dtype=torch.float64)
    expected = torch.empty_like(values)
    for token in range(tokens):
        seen = slice(max(0, token - window[0]), token + window[1] + 1)
        weights = ((keys[:, :, seen] * queries[:, :, token, None]).sum(3) / 4**0.5).softmax(2)
        expected[:, :, token] = (weights[..., None] * values[:, :, seen]).sum(2)
    torch.testing.assert_close(windowed_attention(queries, keys, values, window), expected)

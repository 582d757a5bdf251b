"""Whisper, wav2vec 2.0, HuBERT, WavLM and AST against `transformers` itself, with seeded weights."""

import json

import numpy as np
import pytest
import torch

import wavesmith
from support import seeded_weights, sweeps
from wavesmith.models.store import read_model
from wavesmith.workflows.load import open_runtime

transformers = pytest.importorskip("transformers", reason="transformers is the oracle")

LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
CONVS = LAYERS | {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
LARGE = {"feat_extract_norm": "layer", "conv_bias": True, "do_stable_layer_norm": True}
WHISPER = {"d_model": 16, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 24}
DECODER = {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 8}
SIGNAL = sweeps(1.3)
CASES = {
    "whisper": ("WhisperForConditionalGeneration", "Whisper", WHISPER | DECODER | {"max_source_positions": 65}),
    "wav2vec2": ("Wav2Vec2ForCTC", "Wav2Vec2", CONVS),
    "wav2vec2-large": ("Wav2Vec2Model", "Wav2Vec2", CONVS | LARGE),
    "hubert": ("HubertModel", "Wav2Vec2", CONVS | {"feat_proj_layer_norm": False, "num_conv_pos_embeddings": 15}),
    "wavlm": ("WavLMModel", "Wav2Vec2", CONVS | {"num_buckets": 16, "max_bucket_distance": 40}),
    "wavlm-large": ("WavLMForCTC", "Wav2Vec2", CONVS | LARGE | {"num_buckets": 16, "max_bucket_distance": 40}),
    "ast": ("ASTForAudioClassification", "AST", LAYERS | {"max_length": 128}),
}


def publish(name, folder):
    """Saves a small model as its publisher would, and returns its frames for SIGNAL."""
    model_name, extractor_name, config = CASES[name]
    kind = getattr(transformers, model_name)
    model = kind(kind.config_class(**config)).eval()
    weights = seeded_weights({key: tuple(value.shape) for key, value in model.state_dict().items()})
    model.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()})
    options = {"max_length": 128} if name == "ast" else {}
    extractor = getattr(transformers, f"{extractor_name}FeatureExtractor")(**options)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    padding = {} if name == "ast" else {"padding": "longest"}
    inputs = extractor(SIGNAL, sampling_rate=16_000, return_tensors="pt", **padding)[extractor.model_input_names[0]]
    with torch.no_grad():
        frames = (model.model.encoder if name == "whisper" else model.base_model)(inputs).last_hidden_state[0].numpy()
    return frames[2:].reshape(12, -1, 16).mean(0) if name == "ast" else frames


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize("name", CASES)
def test_frames_are_the_publishers_alone_in_a_batch_and_exported(name, tmp_path):
    expected = publish(name, tmp_path / "source")
    wavesmith.import_model(tmp_path / "source", out=tmp_path / "model")
    frames = wavesmith.load(tmp_path / "model").features(SIGNAL)
    np.testing.assert_allclose(frames, expected, atol=2e-3)

    runtime = open_runtime(read_model(tmp_path / "model"), "cpu")
    lengths = np.array([len(SIGNAL), 9_001, 1_700])
    for row, length in zip(runtime(np.tile(SIGNAL, (3, 1)), lengths), lengths, strict=True):
        alone = runtime(SIGNAL[None, :length], length[None])[0]
        np.testing.assert_allclose(row[: len(alone)], alone, atol=2e-3)

    if name in ("whisper", "wavlm", "ast"):
        wavesmith.export_model(tmp_path / "model", out=tmp_path / "exported")
        np.testing.assert_allclose(wavesmith.load(tmp_path / "exported").features(SIGNAL), expected, atol=5e-3)


@pytest.fixture
def published(tmp_path):
    publish("wav2vec2", tmp_path / "source")
    return tmp_path / "source"


def test_the_licence_is_read_and_remote_code_is_not_run(published, tmp_path):
    (published / "README.md").write_text("---\nlanguage: en\nlicense: cc-by-nc-4.0\n---\nlicense: none\n")
    (published / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((published / "config.json").read_text())
    (published / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "custom.Model"}}))
    assert wavesmith.import_model(published / "model.safetensors", out=tmp_path / "model")["licence"] == "cc-by-nc-4.0"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"hidden_act": "relu"}, "hidden_act is relu"), ({"model_type": "bert"}, "is a bert model"), ({}, "incomplete")],
)
def test_what_cannot_be_imported_says_why(published, tmp_path, change, cause):
    config = json.loads((published / "config.json").read_text())
    (published / "config.json").write_text(json.dumps(config | change))
    weights = published / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(wavesmith.WavesmithError, match=cause):
        wavesmith.import_model(published, out=tmp_path / "model")

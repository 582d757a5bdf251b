"""Record what the code of CED's hub repositories makes of a signal, with seeded weights. It needs torchaudio.

usage: PYTHONPATH=tests:CHECKOUT python tests/importers/recorded/record_ced.py
CHECKOUT is one of github.com/jimbozhang/hf_transformers_custom_model_ced.
"""

import json
from pathlib import Path

import torch
from ced_model.configuration_ced import CedConfig
from ced_model.feature_extraction_ced import CedFeatureExtractor
from ced_model.modeling_ced import CedForAudioClassification

from support import seeded_weights, sweeps

config = {"embed_dim": 12, "num_heads": 3, "depth": 2, "outputdim": 5}
network = CedForAudioClassification(CedConfig(**config)).eval()
shapes = {name: list(value.shape) for name, value in network.state_dict().items() if "num_batches" not in name}
network.load_state_dict({name: torch.from_numpy(array) for name, array in seeded_weights(shapes).items()}, strict=False)
outputs = {}
with torch.no_grad():
    for seconds in (0.4, 1.3):
        tokens = network.encoder(CedFeatureExtractor()(sweeps(seconds)).input_values).logits
        outputs[seconds] = tokens.reshape(4, -1, config["embed_dim"]).mean(0).double().numpy().round(5).tolist()
recorded = {"config": config, "shapes": shapes, "outputs": outputs}
Path(__file__).with_name("ced.json").write_text(json.dumps(recorded) + "\n")

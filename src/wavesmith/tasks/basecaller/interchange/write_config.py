"""Our settings as the config.toml of Dorado or Bonito. read_config.py reads it back."""

from collections.abc import Iterable, Iterator

from wavesmith.console import warn
from wavesmith.settings import Table, as_table
from wavesmith.tasks.basecaller.decoders.decoder import CallingSettings
from wavesmith.tasks.basecaller.interchange.designs import ROTARY_BASE, is_classic
from wavesmith.tasks.basecaller.networks.crf_head import CrfSettings
from wavesmith.tasks.basecaller.networks.network import BasecallerNetworkSettings
from wavesmith.tasks.basecaller.networks.quartznet import QuartzNetSettings
from wavesmith.tasks.basecaller.networks.serial import Clamp, Convolution, Lstm, SerialSettings
from wavesmith.tasks.basecaller.networks.windowed_transformer import WindowedTransformerSettings
from wavesmith.tasks.basecaller.reads.scaling import SignalSettings

_LABELS = list("NACGT")
_ALPHABET = {"labels": {"labels": _LABELS}, "input": {"features": 1}}
_DORADO_TOKENS = 2048
"""The most in a chunk, unless the config allows more."""


def their_config(settings: BasecallerNetworkSettings, calling: CallingSettings, tool: str) -> Table:
    """For a design that the tool can run. Dorado's convolutions and LSTMs all have biases, and none has a norm."""
    encoder = settings.encoder
    head = settings.head
    chunks = {"chunksize": calling.chunk, "overlap": calling.overlap}
    if isinstance(encoder, QuartzNetSettings):
        network = _quartznet(encoder)
    elif isinstance(encoder, SerialSettings):
        assert isinstance(head, CrfSettings)
        network = _lstm(encoder, head, tool)
    else:
        assert isinstance(encoder, WindowedTransformerSettings) and isinstance(head, CrfSettings)
        chunks = {key: samples - samples % encoder.token_stride for key, samples in chunks.items()}
        network = _transformer(encoder, head, chunks["chunksize"] // encoder.token_stride, tool)
    run = run_info(settings.signal)
    return network | ({"run_info": run} if run else {}) | _scaling(settings.signal, tool) | {"basecaller": chunks}


def _quartznet(encoder: QuartzNetSettings) -> Table:
    listed = ("kernel", "stride", "dilation")
    blocks = [
        {key: [value] if key in listed else value for key, value in as_table(block).items()} for block in encoder.blocks
    ]
    activation = {"activation": encoder.activation}
    return {"model": {"package": "bonito.ctc"}, **_ALPHABET, "encoder": activation, "block": blocks}


def _lstm(encoder: SerialSettings, head: CrfSettings, tool: str) -> Table:
    if tool == "dorado" and is_classic(encoder):
        layers = {"rnn_type": "lstm", "activation": "swish", "winlen": 19, "features": encoder.frame_size}
        table = layers | {"stride": encoder.frame_stride, "scale": head.scale, "blank_score": head.blank_score}
    else:
        clamp = [{"type": "clamp", "min": head.clamp[0], "max": head.clamp[1]}] if head.clamp else []
        sublayers = [*_sublayers(encoder.layers, tool), _head(head, encoder.frame_size), *clamp]
        table = {"type": "serial", "sublayers": sublayers}
    states = {"state_len": head.state_length}
    return {"model": {"package": "bonito.crf"}, **_ALPHABET, "global_norm": states, "encoder": table}


def _transformer(encoder: WindowedTransformerSettings, head: CrfSettings, tokens: int, tool: str) -> Table:
    size = encoder.frame_size
    layer = {
        "type": "transformerencoderlayer",
        "d_model": size,
        "nhead": encoder.heads,
        "dim_feedforward": encoder.feedforward,
        "deepnorm_alpha": encoder.residual_gain,
        "deepnorm_beta": encoder.initial_gain,
        "attn_window": list(encoder.window),
    }
    if encoder.rotary_base != ROTARY_BASE:
        layer["theta"] = encoder.rotary_base
    if tool == "dorado" and tokens > _DORADO_TOKENS:
        layer["max_seq_len"] = tokens
    convolutions = [*_sublayers(encoder.convolutions, tool), {"type": "permute", "dims": [0, 2, 1]}]
    parts = {
        "type": "namedserial",
        "conv": {"type": "serial", "sublayers": convolutions},
        "transformer_encoder": {"type": "stack", "depth": encoder.depth, "layer": layer},
        "upsample": {"type": "linearupsample", "d_model": size, "scale_factor": encoder.upsample},
        "crf": _head(head, size) | {"scale": head.scale, "expand_blanks": True, "permute": [1, 0, 2]},
    }
    seqdist = {"state_len": head.state_length, "alphabet": _LABELS}
    return {"model": {"package": "bonito.transformer", "type": "seqdistmodel", "seqdist": seqdist, "encoder": parts}}


def _sublayers(layers: Iterable[Convolution | Lstm | Clamp], tool: str) -> Iterator[Table]:
    inputs = 1
    is_past_convolutions = False
    for layer in layers:
        if isinstance(layer, Clamp):
            yield {"type": "clamp", "min": layer.low, "max": layer.high}
            continue
        bias = layer.bias or tool == "dorado"
        if isinstance(layer, Lstm):
            if not is_past_convolutions:
                yield {"type": "permute", "dims": [2, 0, 1]}
            is_past_convolutions = True
            yield {"type": "lstm", "size": layer.size, "insize": inputs, "bias": bias, "reverse": int(layer.reverse)}
        elif is_past_convolutions:
            yield {"type": "linear", "in_features": inputs, "out_features": layer.size, "bias": bias}
        else:
            shape = {"winlen": layer.width, "stride": layer.stride, "padding": layer.width // 2}
            activation = {} if layer.activation == "none" else {"activation": layer.activation}
            norm = {"norm": "batchnorm"} if layer.norm and tool == "bonito" else {}
            yield (
                {"type": "convolution", "insize": inputs, "size": layer.size, "bias": bias} | shape | activation | norm
            )
        inputs = layer.size


def _head(head: CrfSettings, inputs: int) -> Table:
    table = {"type": "linearcrfencoder", "insize": inputs, "n_base": 4, "state_len": head.state_length}
    activation = {"activation": "tanh"} if head.tanh else {}
    scale = {} if head.scale == 1 else {"scale": head.scale}
    return table | {"bias": head.bias, "blank_score": head.blank_score} | activation | scale


def run_info(signal: SignalSettings) -> Table:
    """Only what is known. Dorado names RNA by its chemistry."""
    sample_type = "dna" if signal.trained_on.molecule == "dna" else signal.chemistry
    run = {"sample_type": sample_type, "sample_rate": signal.sample_rate, "chemistry": signal.chemistry}
    return {key: value for key, value in run.items() if value}


def _scaling(signal: SignalSettings, tool: str) -> Table:
    if signal.scaling == "pa":
        constants = {"standardise": 1, "mean": signal.mean, "stdev": signal.deviation}
        return {"scaling": {"strategy": "pa"}, "standardisation": constants}
    if signal.scaling == "quantile":
        keys = ("quantile_a", "quantile_b", "shift_multiplier", "scale_multiplier")
        normalisation = dict(zip(keys, (*signal.quantiles, *signal.multipliers), strict=True))
        return {"scaling": {"strategy": "quantile"}, "normalisation": normalisation}
    if tool == "bonito":
        warn("The model reads medmad scaling, which Bonito 1.1 lacks: it can train the export, but not call with it.")
    return {"scaling": {"strategy": "med_mad"}}

"""Dorado's model folders: Bonito's config.toml, and one file for each tensor."""

from pathlib import Path

from wavesmith.errors import WavesmithError
from wavesmith.importers.bonito import basecaller, config_table, named
from wavesmith.importers.source import Importer, Source, Tensors
from wavesmith.importers.tensor_archive import read_tensor
from wavesmith.models.store import SavedModel

_SUFFIX = ".tensor"


def _folder(source: Source) -> Path:
    is_part = source.path.is_file() and (source.path.suffix == _SUFFIX or source.path.name == "config.toml")
    return source.path.parent if is_part else source.path


def _files(source: Source) -> list[Path]:
    return sorted(_folder(source).glob(f"[!.]*{_SUFFIX}"))


def recognises(source: Source) -> bool:
    return bool(_files(source))


def convert(source: Source) -> SavedModel:
    folder = _folder(source)
    path = source.config or folder / "config.toml"
    if not path.is_file():
        raise WavesmithError(f"{folder}: is a Dorado model without its config.toml. Name that with --config.")
    table = config_table(path)
    if table["encoder"]["kind"] not in ("serial", "transformer"):
        raise WavesmithError(f"{path}: describes neither an LSTM model nor a transformer, so it is not Dorado's.")
    # The config still names batch normalisation, but that is folded into the convolutions.
    for layer in table["encoder"].get("layers") or table["encoder"].get("convolutions", ()):
        if layer.get("norm"):
            layer.update(norm=False, bias=True)
    tensors = Tensors(folder, {file.stem: read_tensor(file) for file in _files(source)})
    return basecaller("Dorado", table, path, tensors, named)


IMPORTER = Importer("Dorado (LSTM and transformer)", (), recognises, convert)

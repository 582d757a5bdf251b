"""A run's sample rate, and the front end's settings that follow it."""

from collections.abc import Callable, Collection

from wavesmith.audio.decode import SAMPLE_RATE, check_rate
from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.models.card import Card
from wavesmith.nn.frontends.base import AnyRateSettings
from wavesmith.nn.frontends.mel import MelSettings
from wavesmith.nn.frontends.spectrogram import SpectrogramSettings
from wavesmith.settings import AUTO, Table, check

_AT_ANY_RATE: dict[str, type[AnyRateSettings]] = {"mel": MelSettings, "spectrogram": SpectrogramSettings}


def with_sample_rate(
    features: Table, base_rate: object, given: Collection[str], init: Card | None, choose: Callable[[], int]
) -> Table:
    """The [features] table at the rate that it asks for. Its keys suit `base_rate`, but for those that were `given`."""
    asked = features.get("sample_rate", SAMPLE_RATE)
    kind = _AT_ANY_RATE.get(features.get("kind", "mel"))
    if init and asked not in (AUTO, init.sample_rate):
        raise WavesmithError(f"--sample-rate {asked}: the --init model listens at {init.sample_rate} Hz, and only so.")
    if init and (kind or init.sample_rate != SAMPLE_RATE):
        return features | {"sample_rate": init.sample_rate}
    if kind is None:
        if asked not in (AUTO, SAMPLE_RATE):
            raise WavesmithError(f'--sample-rate {asked}: features.kind = "{features["kind"]}" works at 16000 Hz only.')
        return {key: value for key, value in features.items() if key != "sample_rate"}
    if asked == base_rate != AUTO:
        return features
    rate = choose() if asked == AUTO else asked
    if asked == AUTO:
        note(f"Sample rate: {rate:,} Hz, which keeps the data's energy.")
    check_rate(rate)
    inherited = {key: value for key, value in features.items() if key not in given} | {"sample_rate": base_rate}
    following = check(kind, inherited, "features").at_rate(rate)
    return features | {key: value for key, value in following.items() if key not in given} | {"sample_rate": rate}

"""A run's sample rate, and the front end's settings that follow it."""

from collections.abc import Callable, Collection

from wavesmith.audio.decode import SAMPLE_RATE, check_rate
from wavesmith.console import note
from wavesmith.errors import WavesmithError
from wavesmith.models.card import Card
from wavesmith.nn.frontends.base import AnyRateSettings
from wavesmith.nn.frontends.mel import MelSettings
from wavesmith.nn.frontends.spectrogram import SpectrogramSettings
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.settings import AUTO, Auto, Table, check
from wavesmith.tasks.common.built_in import is_spectrum, spectrum_features

_AT_ANY_RATE: dict[str, type[AnyRateSettings]] = {"mel": MelSettings, "spectrogram": SpectrogramSettings}


def with_sample_rate(
    features: Table, base_rate: object, given: Collection[str], init: Card | None, choose: Callable[[], int]
) -> Table:
    """The [features] table at the rate that it asks for. Its keys suit `base_rate`, but for those that were `given`."""
    asked = features.get("sample_rate", SAMPLE_RATE)
    kind = _AT_ANY_RATE.get(features.get("kind", "mel"))
    if init and is_spectrum(init):
        rate = _decided(asked if "sample_rate" in given else AUTO, choose)
        return features | _following(spectrum_features(rate), given, rate)
    if init:
        # A blend's card gives the rate of its input, which its first member may resample.
        own_rate = init.tables(FrameNetworkSettings, "--init").features.rate
        if asked not in (AUTO, own_rate):
            raise WavesmithError(f"--sample-rate {asked}: the --init model works at {own_rate} Hz only.")
        if kind or own_rate != SAMPLE_RATE:
            return features | {"sample_rate": own_rate}
    if kind is None:
        if asked not in (AUTO, SAMPLE_RATE):
            raise WavesmithError(f'--sample-rate {asked}: features.kind = "{features["kind"]}" works at 16000 Hz only.')
        return {key: value for key, value in features.items() if key != "sample_rate"}
    if asked == base_rate != AUTO:
        return features
    rate = _decided(asked, choose)
    inherited = {key: value for key, value in features.items() if key not in given} | {"sample_rate": base_rate}
    return features | _following(check(kind, inherited, "features").at_rate(rate), given, rate)


def _decided(asked: int | Auto, choose: Callable[[], int]) -> int:
    rate = choose() if asked == AUTO else asked
    if asked == AUTO:
        note(f"Sample rate: {rate:,} Hz, which keeps the data's energy.")
    check_rate(rate)
    return rate


def _following(keys: Table, given: Collection[str], rate: int) -> Table:
    return {key: value for key, value in keys.items() if key not in given} | {"sample_rate": rate}

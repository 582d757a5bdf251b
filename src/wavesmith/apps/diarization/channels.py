"""Telling whether channels carry different people, as in a call or with a microphone each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from wavesmith.apps.diarization.frames import bridged, frames_of
from wavesmith.audio.clips import Clip
from wavesmith.audio.crosstalk import LEAST_FRAMES_APART, frame_levels, leading_frames, loud_frames
from wavesmith.audio.tape import Tape
from wavesmith.inference.lanes import stoppable

_LEAST_SHARE_APART = 0.5
_OVER_CROSSTALK_DB = 8
_PAUSE_FRAMES = 30
_CANCELLED_DB = 15


class Track(NamedTuple):
    tape: Tape
    channel: int | None = None
    is_own: np.ndarray | None = None
    """For each frame, whether it is more than the crosstalk of other channels."""


def taped_channels(clip: Clip, most: int) -> list[Tape]:
    """One for each channel, if it has from two to `most` of them. Otherwise one for their mix."""
    channels = clip.split() if most > 1 else []
    if not 1 < len(channels) <= most:
        return [Tape.of(clip.blocks)]
    tapes = [Tape.of(stoppable(channel.blocks)) for channel in channels]
    clip.notices.extend(channels[0].warnings)
    return tapes


def separate_tracks(tapes: Sequence[Tape], is_forced: bool) -> list[Track]:
    """The channels that have a sound of their own. Empty if they share most of it, unless that `is_forced`."""
    if frames_of(tapes[0]) < LEAST_FRAMES_APART:
        return []
    levels = frame_levels(tapes)
    is_loud = loud_frames(levels)
    is_apart = leading_frames(levels)
    used = np.flatnonzero(is_apart.sum(1) >= LEAST_FRAMES_APART).tolist()
    if is_forced:
        used = list(range(len(tapes)))
    elif len(used) < 2 or is_apart.sum() < _LEAST_SHARE_APART * is_loud.any(0).sum():
        return []
    is_own = np.ones(levels.shape, bool)
    for here, other in permutations(used, 2):
        lead = levels[other] - levels[here]
        is_led = is_loud[other] & (lead > 0)
        if is_led.any():
            usual_lead = np.median(lead[is_led])
            is_own[here] &= ~(is_loud[other] & (lead > max(0, usual_lead - _OVER_CROSSTALK_DB)))
    return [Track(tapes[channel], channel, ~bridged(~is_own[channel], _PAUSE_FRAMES)) for channel in used]


def mixed(tapes: Sequence[Tape]) -> Iterable[np.ndarray]:
    """The mean of the channels or, if they cancel in it, the loudest."""
    if len(tapes) == 1:
        return tapes[0]
    energies = [_energy(tape) for tape in tapes]
    if _energy(_means(tapes)) * len(tapes) ** 2 < max(energies) * 10 ** (-_CANCELLED_DB / 10):
        return tapes[int(np.argmax(energies))]
    return _means(tapes)


def _means(tapes: Sequence[Tape]) -> Iterator[np.ndarray]:
    return (np.array(blocks, np.float32).mean(0) for blocks in zip(*tapes, strict=True))


def _energy(blocks: Iterable[np.ndarray]) -> float:
    return sum(float(np.square(block, dtype=np.float32).sum()) for block in blocks)

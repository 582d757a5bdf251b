import numpy as np
import pytest

from wavesmith.audio.ahead import decoded_ahead
from wavesmith.audio.decode import AudioFile
from wavesmith.audio.synthetic import wav_bytes
from wavesmith.errors import AudioError


def test_another_process_gives_the_same_samples_warning_and_errors(tmp_path):
    content = bytearray(wav_bytes(np.random.default_rng(0).uniform(-0.5, 0.5, 500_000), 22_050))
    content[40:44] = (1000).to_bytes(4, "little")  # The header that a crashed recorder leaves.
    (tmp_path / "a.wav").write_bytes(content)
    here = AudioFile(tmp_path / "a.wav")
    there = AudioFile(tmp_path / "a.wav")
    np.testing.assert_array_equal(np.concatenate(list(decoded_ahead(there))), np.concatenate(list(here)))
    assert there == here and there.warning
    with pytest.raises(AudioError, match="no such file"):
        list(decoded_ahead(AudioFile(tmp_path / "absent.wav")))

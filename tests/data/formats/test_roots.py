from wavesmith.data.formats.roots import find_root


def test_a_table_never_takes_the_audio_of_another_site(tmp_path):
    for name in ("east_labels", "west_audio"):
        (tmp_path / name).mkdir()
    (tmp_path / "west_audio/night.wav").touch()
    assert find_root(tmp_path / "east_labels", ["night.wav"]).name == "east_labels"
    (tmp_path / "west_audio").rename(tmp_path / "east_audio")
    assert find_root(tmp_path / "east_labels", ["night.wav"]).name == "east_audio"

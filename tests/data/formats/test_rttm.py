import pytest

from wavesmith.data.formats.rttm import read_rttm, read_uem, rttm_text
from wavesmith.errors import WavesmithError
from wavesmith.timed import Annotation

LINE = "SPEAKER talk 1 1.5 2.25 <NA> <NA> Zoé <NA> <NA>"


@pytest.mark.parametrize(
    "content",
    [
        LINE.encode(),
        f";; a comment\r\n\r\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown Zoé <NA>\r\n{LINE}\r\n".encode("utf-8-sig"),
        LINE.replace(" ", "\t").replace(".", ",").encode("utf-16"),
        LINE.replace("é", "e\u0301").removesuffix(" <NA>").encode(),
    ],
)
def test_a_turn_is_read_however_it_was_saved(content, tmp_path):
    (tmp_path / "a.rttm").write_bytes(content)
    turn = Annotation(1.5, 3.75, "Zoé", recording="talk", origin=str(tmp_path / "a.rttm"))
    assert read_rttm(tmp_path / "a.rttm") == {"talk": [turn]}


@pytest.mark.parametrize(
    ("read", "line"),
    [
        (read_rttm, LINE.replace("Zoé", "Zoé Li")),
        (read_rttm, LINE.replace("Zoé <NA>", "Zoé Li")),
        (read_rttm, LINE.replace("talk", "my talk")),
        (read_rttm, LINE.replace("2.25", "-1")),
        (read_rttm, LINE.replace("1.5", "nan")),
        (read_rttm, "1.5 2.25 Zoé"),
        (read_uem, "talk 1 5 4"),
        (read_uem, "my talk 1 0 4"),
    ],
)
def test_a_bad_line_is_named(read, line, tmp_path):
    (tmp_path / "a.txt").write_text(f"\n{line}\n", encoding="utf-8")
    with pytest.raises(WavesmithError, match=r"a\.txt, line 2"):
        read(tmp_path / "a.txt")


def test_two_names_never_become_one_field():
    with pytest.raises(WavesmithError, match="would both be José_M"):
        rttm_text([Annotation(0, 1, "José M"), Annotation(1, 2, "José_M")])


def test_names_are_written_as_one_field():
    assert rttm_text([Annotation(1.5, 3.75, "Zoé\nLi", recording="my talk")]).split() == [
        *("SPEAKER", "my_talk", "1", "1.500", "2.250", "<NA>", "<NA>", "Zoé_Li", "<NA>", "<NA>")
    ]


def test_other_tools_files_are_read_whole(shared):
    folder = shared / "others/rttm"
    for read, pattern in ((read_rttm, "*.rttm"), (read_uem, "*.uem")):
        for path in folder.glob(pattern):
            lines = [line for line in path.read_text(encoding="utf-8").splitlines() if line[:1] not in ";"]
            assert sum(map(len, read(path).values())) == len(lines) > 0
    regions = {name: list(map(tuple, own)) for name, own in read_uem(folder / "test_load.uem").items()}
    assert regions == {"FILE1": [(0, 15), (25, 30.4)], "FILE2": [(4.5, 13.24)]}

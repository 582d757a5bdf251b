"""Speakers on a transcript, and subtitles as `srt` and `webvtt-py` read them."""

import json
from datetime import timedelta

import pytest
import srt
import webvtt

from wavesmith.apps.exchange.transcripts import Transcript
from wavesmith.data.formats.subtitles import Cue, read_subtitles, srt_text, vtt_text
from wavesmith.errors import WavesmithError
from wavesmith.timed import Annotation

TURNS = [Annotation(0, 2, "Ada"), Annotation(0.9, 1.6, "Cy"), Annotation(2.1, 5, "Bo")]
TEXT = ' Is it 4 now? "Yes, it is."'
WORDS = [("Is", 0.1, 0.8), ("it", 1, 1.4), ("now", 1.7, 2.05), ("Yes", 2.2, 3), ("it", 3, 4), ("is", 4, 4.5)]
TIMED = [{"word": f" {word}", "start": start, "end": end} for word, start, end in WORDS]
SEGMENT = {"start": 0, "end": 4.6, "text": TEXT}


def attributed(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    transcript = Transcript(tmp_path / "a.json")
    return [(*mark[:3], mark.cells["text"]) for mark in transcript.attribute(TURNS)], transcript.document


@pytest.mark.parametrize(
    "document",
    [
        {"segments": [SEGMENT | {"words": TIMED}]},
        {"segments": [SEGMENT | {"words": [*TIMED[:2], {"word": "4"}, *TIMED[2:]]}]},
        {"segments": [SEGMENT], "words": TIMED},
    ],
)
def test_a_segment_with_words_is_divided_where_the_speaker_changes(tmp_path, document):
    marks, named = attributed(tmp_path, document)
    assert marks == [(0, 2.05, "Ada", "Is it 4 now?"), (2.2, 4.6, "Bo", '"Yes, it is."')]
    words = named.get("words") or named["segments"][0]["words"]
    assert [word["speaker"] for word in words if "start" in word] == ["Ada"] * 3 + ["Bo"] * 3


@pytest.mark.parametrize(
    "document",
    [
        {"segments": [SEGMENT]},
        {"transcription": [{"offsets": {"from": 0, "to": 4600}, "text": TEXT}]},
        {"chunks": [{"timestamp": [0, 4.6], "text": TEXT}]},
    ],
)
def test_a_segment_without_words_goes_to_who_speaks_most(tmp_path, document):
    assert attributed(tmp_path, document)[0] == [(0, 4.6, "Bo", TEXT.strip())]


def test_text_far_from_any_speech_is_kept_with_no_speaker(tmp_path):
    assert attributed(tmp_path, [{"start": 30, "end": 31, "text": "Thanks"}])[0] == [(30, 31, "", "Thanks")]
    with pytest.raises(WavesmithError, match="is not Whisper's JSON"):
        attributed(tmp_path, {"text": "no times"})


def test_subtitles_are_read_by_their_libraries():
    cues = [Cue(3661.0006, 3662.5, "a < b --> <i>c</i>\n\n& d", "Zoë <3>"), Cue(4000, 4001, "", "Bo")]
    first, second = srt.parse(srt_text(cues))
    assert first.start == timedelta(seconds=3661.001) and first.content == "Zoë <3>: a < b --> <i>c</i>\n& d"
    first, last = webvtt.from_string(vtt_text(cues))
    assert (first.start, first.voice, first.text) == ("01:01:01.001", "Zoë &lt;3&gt;", "a &lt; b --&gt; c\n&amp; d")
    assert second.content == last.text == last.voice == "Bo"


def test_subtitles_as_other_tools_write_them(tmp_path):
    texts = ["1984", "two\nlines"]
    subtitles = [srt.Subtitle(n, timedelta(seconds=n), timedelta(seconds=n + 0.5), t) for n, t in enumerate(texts, 1)]
    (tmp_path / "a.srt").write_bytes(srt.compose(subtitles, eol="\r\n").encode("utf-8-sig"))
    (tmp_path / "a.vtt").write_text(
        "WEBVTT\nKind: captions\n\nNOTE a\nremark\n\nintro\n00:01.000 --> 00:01.500\n<v Al>1984</v>\n\n"
        "00:00:02.000 --> 00:00:02.500 align:start\n<c.x>two</c>\nlin&#101;s\n"
    )
    for name in ("a.srt", "a.vtt"):
        assert [cue[:3] for cue in read_subtitles(tmp_path / name)] == [(1, 1.5, "1984"), (2, 2.5, "two\nlines")]
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 -> 00:00:02,000\nHello\n")
    with pytest.raises(WavesmithError, match="line 1: expected a subtitle's times"):
        read_subtitles(tmp_path / "a.srt")

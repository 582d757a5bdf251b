"""Every page with the viewer, used as a person would use it. They share one browser."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wavesmith
from reviews import HOSTILE, events_table, stored, write_beeps
from servers import hosted, reviewing
from support import ROOT
from wavesmith.apps.diarization.page import Page
from wavesmith.apps.diarization.results import Diarization, Speaker
from wavesmith.audio.clips import open_audio
from wavesmith.audio.synthetic import wav_bytes
from wavesmith.serving.app import build_app
from wavesmith.serving.guard import Limits
from wavesmith.serving.operations import Operations
from wavesmith.timed import Annotation

playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
expect = playwright.expect
NOTE_PLAYING = """
addEventListener("seeking", ({ target }) => { target.sought = target.currentTime.toFixed(2); }, true);
addEventListener("playing", ({ target }) => { document.documentElement.dataset.played = target.sought; }, true);
"""
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def clips(new_voices):
    return sorted(new_voices.rglob("*.wav"))


@pytest.fixture(scope="module")
def browser(clips):
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", "--disable-gpu"]
    flags += [
        f"--use-file-for-fake-audio-capture={clips[0]}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """It is as narrow as a phone. Nothing may fail, stick out, become markup, or be fetched from elsewhere."""
    with browser.new_context(viewport=PHONE) as context:
        errors = []
        fetched = []
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: fetched.append(request.url))
        context.add_init_script(NOTE_PLAYING)
        page = context.new_page()
        yield page
        assert (
            page.evaluate("document.documentElement.scrollWidth") == PHONE["width"] and not page.locator("img").count()
        )
    assert not errors and all(url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")) for url in fetched)


@pytest.fixture(scope="module")
def served(voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "gallery"
    for name in ("synthetic000", "synthetic001", "synthetic002"):
        wavesmith.enrol(ROOT / "tests/stored/format-1/presets/speaker-fast", voices / name, name=name, out=folder)
    gallery = wavesmith.load(folder)
    operations = Operations(gallery.model, gallery, None, 60)
    with (
        ThreadPoolExecutor(2) as workers,
        hosted(lambda access: build_app(operations, access, Limits(5, 60, 8), workers)) as server,
    ):
        yield server, gallery


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("body[aria-busy=false]")
        page.keyboard.press(key)
    page.wait_for_selector("body[aria-busy=false]")


def expect_playing_from(page, seconds):
    expect(page.locator("html")).to_have_attribute("data-played", f"{seconds:.2f}")


def upload(name, path):
    return {"name": name, "mimeType": "audio/wav", "buffer": path if isinstance(path, bytes) else path.read_bytes()}


def test_a_review_by_keyboard_alone_outlasts_a_reload(page, tmp_path):
    table = events_table(tmp_path, HOSTILE)
    with reviewing(table) as server:
        page.goto(server.url)
        press(page, "y")
        expect_playing_from(page, 0.67)  # The next row starts 0.75 s into its context.
        press(page, "n", "u", "y", "z", "l")
        page.keyboard.type("nyu")
        press(page, "Enter")
        page.reload()
        expect(page.locator("#progress")).to_have_text("4 of 10 reviewed · 2 yes · 1 no · 1 unsure")
        expect(page.locator("#question")).to_have_text(f"Is this {HOSTILE}?")
        press(page)
        page.focus(".edge.end")
        press(page, "Shift+ArrowRight")
        expect(page.locator("#status")).to_have_text("Saved the new edges.")
        press(page, "y")
    assert stored(table, "start", "end", "label", "verdict") == [
        ("1.0", "1.2", HOSTILE, "yes"),
        ("2.0", "2.2", HOSTILE, "no"),
        ("3.0", "3.2", HOSTILE, "unsure"),
        ("4.0", "4.2", "nyu", "yes"),
        ("5.0", "5.285", HOSTILE, "yes"),
    ]


def test_an_edge_is_dragged_and_a_missed_event_drawn(page, tmp_path):
    table = events_table(tmp_path)
    with reviewing(table) as server:
        page.goto(server.url)
        press(page)
        box = page.locator(".picture").bounding_box()

        def drag(start, end):
            """The picture shows 0.25 to 1.95 s."""
            for seconds, action in ((start, page.mouse.down), (end, page.mouse.up)):
                page.mouse.move(box["x"] + box["width"] * (seconds - 0.25) / 1.7, box["y"] + 50, steps=2)
                action()

        drag(0.99, 0.89)
        expect(page.locator("#status")).to_have_text("Saved the new edges.")
        drag(1.5, 1.7)
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator(".lane button")).to_have_count(2)
    rows = stored(table, "start", "end", "verdict", "added")
    np.testing.assert_allclose([list(map(float, row[:2])) for row in rows], [(0.9, 1.2), (1.5, 1.7)], atol=0.01)
    assert [row[2:] for row in rows] == [("", ""), ("yes", "yes")]


def test_a_second_tab_writes_over_nothing_and_a_stopped_server_is_said(page, tmp_path):
    table = events_table(tmp_path)
    other = page.context.new_page()
    with reviewing(table) as server:
        for tab in (page, other):
            tab.goto(server.url)
            press(tab)
        press(page, "y")
        press(other, "n")
        expect(other.locator("#status")).to_contain_text("Not saved. This row was changed elsewhere")
        expect(other.locator("#verdict")).to_have_text("Marked yes")
        page.route("**/decide", lambda route: route.abort())
        press(page, "n")
    expect(page.locator("#status")).to_contain_text("Not saved. Wavesmith did not answer")
    assert not page.text_content("#verdict") and stored(table, "start", "verdict") == [("1.0", "yes")]


def test_only_a_drawn_sample_gives_a_precision(page, tmp_path):
    with reviewing(events_table(tmp_path)) as server:
        page.goto(server.url)
        press(page, "y", "y")
        expect(page.locator("#estimate")).to_be_hidden()
        page.click("#draw button")
        expect(page.locator("#sample-state")).to_contain_text("2 of the 10 rows")
        for _ in range(10):
            if page.input_value("#place") == "10" and page.text_content("#verdict"):
                break
            press(page, "y" if float(page.text_content("#facts").split()[-1]) >= 0.65 else "n")
        expect(page.locator("#overall")).to_contain_text("70% of the 10 rows")
        expect(page.locator("#threshold")).to_contain_text("from 0.65 up. That keeps 7 rows")


def test_each_answer_keeps_its_own_file_and_verify_decides(page, served, clips):
    page.goto(served[0].url)
    cards = page.locator(".answer")
    page.get_by_label("Compare two voices").check()
    page.set_input_files("#file", [upload("a.wav", clips[0]), upload(HOSTILE, clips[0]), upload("c.wav", clips[5])])
    expect(cards.locator("h2")).to_have_text(["c.wav", f"a.wav and {HOSTILE}"])
    expect(cards.locator(".headline")).to_have_text(["Now give the second recording", "The same person"])
    page.click("#record")
    expect(page.locator("#record")).to_have_text("Stop")
    page.wait_for_timeout(2000)
    page.click("#record")
    expect(cards.first).to_contain_text("Similarity")
    expect(cards.first.locator("h2")).to_have_text("c.wav and Recording 1")

    page.get_by_label("Who is this?").check()
    tone = wav_bytes(0.3 * np.sin(np.arange(32000) / 6))
    page.set_input_files(
        "#file", [upload("notes.txt", b"no audio"), upload("0.wav", wav_bytes(np.zeros(16000))), upload("tone", tone)]
    )
    expect(cards.first.locator(".headline")).to_have_text("No speech")
    expect(cards.nth(1)).to_contain_text("This recording is silent.")
    expect(cards.nth(2)).to_contain_text("This file is damaged, or is not a recording.")
    assert not any(word in page.inner_text("#answers") for word in ("`", "threshold", "array", "calibrat"))


def test_a_person_is_enrolled_only_by_name_and_can_be_undone_and_removed(page, served, clips):
    server, gallery = served
    page.goto(server.url)
    page.get_by_label("Enrol a person").check()
    for name, clip in ((HOSTILE, clips[0]), ("Bo", clips[5])):
        page.set_input_files("#file", clip)
        expect(page.get_by_label("Name")).to_have_value("")
        assert name not in gallery.people
        page.keyboard.type(f"{name}\n")
        expect(page.locator(".headline").first).to_have_text(f"Enrolled {name}")
    page.get_by_role("button", name="Undo").first.click()
    page.get_by_text("4 people enrolled").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("row", name=HOSTILE).get_by_role("button").click()
    expect(page.locator("#gallery summary")).to_have_text("3 people enrolled")
    assert gallery.people.keys().isdisjoint([HOSTILE, "Bo"])


def test_every_event_can_be_seen_played_and_downloaded(page, served, tmp_path):
    events = [{"start": n / 50, "end": n / 50 + 0.02, "label": "=a", "confidence": 0.5} for n in range(550)]
    said = {"warnings": [], "warning_kinds": []}
    health = served[0].request("GET", "health").json() | {"operations": ["detect", "predict"]}
    page.route("**/health", lambda route: route.fulfill(json=health))
    page.route("**/detect", lambda route: route.fulfill(json={"events": events} | said))
    page.route("**/predict", lambda route: route.fulfill(json={"score": 7.5, "anomalous": True} | said))
    page.goto(served[0].url)
    expect(page.locator("#modes label")).to_have_count(2)
    page.set_input_files("#file", write_beeps(tmp_path / "night.wav", [3]))
    expect(page.locator(".lane button")).to_have_count(550)
    expect(page.locator(".rows th")).to_have_text(["Start", "End", "Label", "Confidence", ""])
    for _ in range(2):
        page.click(".rows > button")
    page.locator("tbody tr:last-child button").click()
    expect_playing_from(page, 549 / 50)
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    with download.value.path().open() as file:
        *_, last = csv.DictReader(file)
    assert (download.value.suggested_filename, last["path"], last["start"], last["label"]) == (
        "night.csv",
        "night.wav",
        "10.98",
        "'=a",
    )
    page.get_by_label("Predict").check()
    page.set_input_files("#file", tmp_path / "night.wav")
    expect(page.locator(".headline")).to_have_text(["Anomalous", "550 events"])


def test_a_saved_page_plays_a_turn_and_shows_whole_names_and_no_local_path(page, tmp_path):
    sound = write_beeps(tmp_path / "meeting.wav", [1, 7])
    turns = (Annotation(1, 4, "speaker1"), Annotation(7, 11, HOSTILE))
    saved = Page()
    saved.add(
        str(sound),
        Diarization(turns, (Speaker("speaker1", 3, 3 / 7), Speaker(HOSTILE, 4, 4 / 7)), 0, 12),
        open_audio(sound),
    )
    (tmp_path / "page.html").write_text(saved.html([f"{tmp_path}/b.wav was left out."]), encoding="utf-8")
    assert tmp_path.name not in (tmp_path / "page.html").read_text(encoding="utf-8")
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("h2")).to_have_text("meeting.wav")
    assert (
        page.locator(".lane-name").evaluate_all("names => names.map(n => n.scrollWidth <= n.clientWidth)") == [True] * 2
    )
    page.locator(".lane button").last.click()
    expect_playing_from(page, 7)
    assert page.locator(".sounding").all_text_contents() == [HOSTILE]
    page.locator(".zoom input").fill("1")
    assert page.locator(".stage").bounding_box()["width"] > 4 * PHONE["width"]

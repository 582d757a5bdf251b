"""Make docs/review.png, the picture of the review page.

python scripts/screenshot_review.py DETECTOR RECORDING...

The picture in the manual shows a Bengalese finch of BirdsongRecognition (Koumura, 2016; CC BY 4.0).
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import wavesmith

OUT = Path(__file__).parents[1] / "docs/review.png"
MOST_BYTES = 150_000


def screenshot(url: str, decided: int) -> bytes:
    """Of the top of the page, after that many rows were marked yes."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.goto(url)
        for _ in range(decided):
            page.wait_for_selector("body[aria-busy=false]")
            page.keyboard.press("y")
        page.wait_for_selector("body[aria-busy=false]")
        page.wait_for_timeout(2000)
        card = page.locator("#current").bounding_box()
        return page.screenshot(clip={"x": 0, "y": 0, "width": 1200, "height": card["y"] + card["height"] + 12})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("detector")
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--decided", type=int, default=12, help="the rows to mark yes first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        songs = Path(scratch, "songs")
        songs.mkdir()
        for recording in options.recordings:
            shutil.copy(recording, songs)
        wavesmith.detect(options.detector, songs, out=f"{scratch}/found.csv")
        command = [sys.executable, "-m", "wavesmith", "review", f"{scratch}/found.csv", "--port=0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                picture = screenshot(server.stdout.readline().strip(), options.decided)
            finally:
                server.terminate()
    Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(
        OUT, optimize=True
    )
    if OUT.stat().st_size > MOST_BYTES:
        raise SystemExit(f"{OUT} is over {MOST_BYTES:,} bytes.")


if __name__ == "__main__":
    main()

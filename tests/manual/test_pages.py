"""The manual's pages: their examples, their links, and those that are generated."""

import re
import runpy

import pytest

from manual_reader import Reader, has_examples
from support import ROOT
from wavesmith.cli.jobs import JOBS
from wavesmith.cli.main import build_parser

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GENERATED = ("api", "commands", "settings")
FOLLOWED = [page for page in PAGES if page.stem not in (*GENERATED, "architecture") and has_examples(page)]
"""tests/test_extending.py follows the page on architecture."""


@pytest.mark.slow
@pytest.mark.parametrize("page", FOLLOWED, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_examples_give_what_it_shows(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader(page, cli, monkeypatch) as reader:
        reader.follow()


def test_help_lists_every_command_under_one_job():
    commands = build_parser()._subparsers._group_actions[0].choices.keys() - {"enroll", "summarize"}
    assert sorted(name for names in JOBS.values() for name in names) == sorted(commands)


def test_the_generated_pages_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    for name, page in runpy.run_path(str(ROOT / "scripts/write_reference.py"))["PAGES"].items():
        assert page() == (ROOT / "docs" / name).read_text(encoding="utf-8"), f"{name} is out of date. Run `make docs`."


def test_every_setting_says_what_it_means():
    keys = (ROOT / "docs/settings.md").read_text(encoding="utf-8").partition("\n## Every task")[2]
    assert "| `rate` |" in keys and not re.findall(r"^.*\|  \|$", keys, re.MULTILINE)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles
            ], (page, anchor)

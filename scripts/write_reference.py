"""Write the manual's generated pages from the source. `make docs` runs this."""

from pathlib import Path

from reference import commands, python_api, settings

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {"commands.md": commands.page, "api.md": python_api.page, "settings.md": settings.page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")

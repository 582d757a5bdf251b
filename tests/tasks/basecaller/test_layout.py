import re
from pathlib import Path

from wavesmith.tasks import basecaller


def test_each_package_imports_only_from_those_named_before_it():
    root = Path(basecaller.__file__).parent
    packages = {path.parent.name for path in root.glob("*/__init__.py")}
    order = [word for word in re.findall(r"\w+", basecaller.__doc__) if word in packages]
    assert sorted(order) == sorted(packages)
    for place, package in enumerate(order):
        for path in (root / package).glob("*.py"):
            assert not set(re.findall(r"tasks\.basecaller\.(\w+)", path.read_text())) & set(order[place + 1 :]), path

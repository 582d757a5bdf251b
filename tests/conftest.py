import os
import signal

import pytest
from hypothesis import settings

import wavesmith
from support import ROOT, SHARED, SMALL_BASECALLER, SMALL_DETECTOR, SMALL_PRETRAIN, TINY
from wavesmith.audio.synthetic import write_voices, write_words
from wavesmith.cli.main import main
from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_chunks

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["WAVESMITH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _stored_files_untouched():
    def listing():
        return {(path, path.stat().st_mtime_ns) for path in ROOT.glob("tests/stored/format-*/**/*") if path.is_file()}

    before = listing()
    yield
    assert not listing() ^ before, "a test wrote into tests/stored: let it work on a copy"


@pytest.fixture(scope="session", autouse=True)
def _interrupts_heard():
    """A shell starts a job in the background with Ctrl-C ignored, and every child would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    write_voices(folder, range(16), clips=2, seconds=1.5)
    return folder


@pytest.fixture(scope="session")
def new_voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_voices")
    write_voices(folder, range(100, 110), clips=2, seconds=2.0)
    return folder


@pytest.fixture(scope="session")
def speaker_run(voices, tmp_path_factory):
    run = tmp_path_factory.mktemp("speaker") / "run"
    wavesmith.train("speaker", voices, out=run, steps=120, settings=TINY, device="cpu")
    return run


@pytest.fixture(scope="session")
def diarizer_run(tmp_path_factory):
    """A model that tells apart the voices of `conversations.speak`, with known scores."""
    from conversations import write_whistle_model

    return write_whistle_model(tmp_path_factory.mktemp("diarizer"))


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    write_words(folder, range(16), words=4)
    return folder


@pytest.fixture(scope="session")
def new_words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_words")
    write_words(folder, range(100, 108), words=4)
    return folder


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    from wavesmith.tasks.detector.demo import write_calls

    folder = tmp_path_factory.mktemp("calls")
    write_calls(folder, range(16))
    return folder


@pytest.fixture(scope="session")
def detector_run(calls, tmp_path_factory):
    run = tmp_path_factory.mktemp("detector") / "run"
    wavesmith.train("detector", calls, out=run, steps=200, settings=SMALL_DETECTOR, device="cpu")
    return run


@pytest.fixture(scope="session")
def chunks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chunks")
    write_chunks(folder, generate_levels(), range(60))
    return folder


@pytest.fixture(scope="session")
def pretrain_run(words, tmp_path_factory):
    run = tmp_path_factory.mktemp("pretrain") / "run"
    wavesmith.train("pretrain", words, out=run, steps=40, settings=SMALL_PRETRAIN, device="cpu")
    return run


@pytest.fixture(scope="session")
def basecaller_run(chunks, tmp_path_factory):
    run = tmp_path_factory.mktemp("basecaller") / "run"
    wavesmith.train("basecaller", chunks, out=run, steps=400, settings=SMALL_BASECALLER, device="cpu")
    return run


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its exit code, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run

"""Servers of the test's own, on the loopback."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import requests

from support import COMMAND
from wavesmith.apps.review.jobs import Helpers
from wavesmith.serving.review_app import build_review_app
from wavesmith.serving.review_desk import Desk
from wavesmith.workflows.listening import Place, server_for


class Server:
    def __init__(self, url, process=None):
        self.process = process
        self.url = url
        self.port = int(self.url.rpartition(":")[2])

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, f"{self.url}/{path}", timeout=60, **options)

    def ask(self, path, /, **fields):
        return self.request("POST", path, json=fields)

    def post(self, operation, *files, headers=None, **fields):
        contents = [file if isinstance(file, bytes) else file.read_bytes() for file in files]
        parts = [("file", ("clip.wav", content)) for content in contents]
        return self.request("POST", operation, files=parts, data=fields, headers=headers)


@contextmanager
def serving(model, *flags, verb="serve", **environment):
    command = [*COMMAND, verb, str(model), "--port=0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield Server(process.stdout.readline().strip(), process)
        finally:
            process.kill()


@contextmanager
def hosted(build_app):
    """In this process, which is quicker. `build_app` gets the Access."""
    place = Place.of("127.0.0.1", 0)
    server = server_for(build_app(place.access))
    with place.listen() as listener, ThreadPoolExecutor(1) as thread:
        url = place.url(listener)
        thread.submit(server.run, [listener])
        try:
            yield Server(url)
        finally:
            server.should_exit = server.force_exit = True


@contextmanager
def reviewing(table, **helpers):
    with (
        closing(Desk(table, Helpers(**helpers))) as desk,
        hosted(lambda access: build_review_app(desk, access)) as server,
    ):
        yield server

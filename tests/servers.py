"""A `wavesmith serve` of the test's own, on the loopback."""

import os
import subprocess
from contextlib import contextmanager

import requests

from support import COMMAND


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        self.port = int(self.url.rpartition(":")[2])

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, f"{self.url}/{path}", timeout=60, **options)

    def post(self, operation, *files, headers=None, **fields):
        contents = [file if isinstance(file, bytes) else file.read_bytes() for file in files]
        parts = [("file", ("clip.wav", content)) for content in contents]
        return self.request("POST", operation, files=parts, data=fields, headers=headers)


@contextmanager
def serving(model, *flags, **environment):
    command = [*COMMAND, "serve", str(model), "--port=0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield Server(process)
        finally:
            process.kill()

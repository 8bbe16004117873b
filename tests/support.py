"""Real command-line and server processes, for tests."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
from click.testing import CliRunner

from textcnn_service.cli import main

ROOT = Path(__file__).parent.parent
TICKETS = ROOT / "examples" / "tickets.csv"
TEXTCNN = [sys.executable, "-m", "textcnn_service"]
SMALL = ["--embeddings", "random", "--embedding-dim", "32", "--filters", "16", "--epochs", "150"]


def textcnn(*arguments, **options):
    """Run the command in a process of its own."""
    return subprocess.run([*TEXTCNN, *map(str, arguments)], capture_output=True, timeout=300, **options)


def invoke(*arguments):
    """Run the command in this process, which has torch loaded already. A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@contextmanager
def serving(*arguments, command=TEXTCNN, **options):
    """A client for `textcnn serve`, running on a free port."""
    command = [*command, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            log = ""
            while not (listening := re.search(r"running on (http://\S+)", log)):
                line = process.stderr.readline()
                assert line, f"the server did not start:\n{log}"
                log += line
            with httpx2.Client(base_url=listening[1], trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.terminate()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}

"""Run the manual's commands, and follow its links. The guide, the chart and the imports have tests of their own."""

import re
import shutil
import subprocess
import sys

import pytest

from benchmarks import chart
from tests.support import ROOT, USER_ENVIRONMENT, Server, run, serving
from textcnn_service.server.settings import DEMO

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ELSEWHERE = {"guide", "deploying", "importing", "stores", "benchmarks"}
NOT_HERE = re.compile(r"^(pip|make|python3 -m venv) |--engine ray")
QUICKLY = """
import functools, textcnn
for name in ("train", "TextCNNClassifier"):
    setattr(textcnn, name, functools.partial(getattr(textcnn, name), embeddings="random", epochs=3))
"""


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def rounded(text):
    return re.sub(r"\d\.\d+", lambda number: f"{float(number[0]):.3f}", text.strip())


@pytest.mark.slow
@pytest.mark.parametrize("page", [each for each in PAGES if each.stem not in ELSEWHERE], ids=lambda page: page.stem)
def test_every_command_works_and_prints_what_is_shown(page, bundle, tmp_path):
    for name in ("examples", "service"):
        (tmp_path / name).symlink_to(ROOT / name)
    served = shutil.copytree(bundle, tmp_path / "served" / "my-model")
    text = page.read_text().replace("textcnn train ", "textcnn train --embeddings random --epochs 3 ")
    for name in ("my-model", "my-conv-model"):
        if f"--out {name}" not in text:
            shutil.copytree(bundle, tmp_path / name)
    where = {"cwd": tmp_path, "env": USER_ENVIRONMENT | {"TEXTCNN_PORT": "0", "TEXTCNN_DRAIN_SECONDS": "0"}}
    with serving(DEMO, served) as server:
        text = text.replace("localhost:8000", server.base_url.netloc.decode()).replace("8001", "0")
        for kind, block in re.findall(
            r"```(sh|console|python)\n(.*?)```", text.replace("curl ", "curl -f "), re.DOTALL
        ):
            if kind == "python":
                run(sys.executable, "-c", QUICKLY + block, **where)
            elif kind == "console":
                command, shown = block.removeprefix("$ ").split("\n", 1)
                assert rounded(run("bash", "-c", command, **where)) == rounded(shown)
            else:
                for command in block.replace("\\\n", "").splitlines():
                    if "textcnn serve" in command:
                        start_and_stop(command, where)
                    elif not NOT_HERE.search(command):
                        run("bash", "-c", command, **where)


def start_and_stop(command, where):
    with subprocess.Popen(["bash", "-c", f"exec env {command}"], stderr=subprocess.PIPE, text=True, **where) as process:
        try:
            with Server(process) as server:
                assert server.get("/readyz").is_success
        finally:
            process.terminate()
        server.whole_log()


def test_the_chart_shows_the_figures_in_the_tables():
    assert chart.CHART.read_text() == chart.chart(chart.FIGURES.read_text()), "run python -m benchmarks.chart"

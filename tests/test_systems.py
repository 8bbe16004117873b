import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from tests.support import ROOT, invoke
from textcnn_model.bundle.files import Bundle
from textcnn_service.server.processes.sizing import default_workers
from textcnn_service.server.settings import DEMO

IMPORT = "import textcnn_model"
COMMAND = "import runpy; runpy.run_module('textcnn_service', run_name='__main__')"


def run_on(system, machine, minor, program):
    disguise = (
        f"import platform; platform.python_version_tuple = lambda: ('3', '{minor}', '0'); "
        f"platform.system, platform.machine = lambda: {system!r}, lambda: {machine!r}"
    )
    return subprocess.run([sys.executable, "-c", f"{disguise}; {program}", "--help"], capture_output=True, text=True)


@pytest.mark.parametrize("program", [IMPORT, COMMAND])
@pytest.mark.parametrize(("system", "machine"), [("Windows", "AMD64"), ("Darwin", "x86_64")])
def test_another_system_is_refused_by_name(system, machine, program):
    result = run_on(system, machine, sys.version_info.minor, program)
    assert result.returncode == 1
    assert f"on {system} ({machine}); use" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("minor", [11, 14, 15])
def test_the_check_and_the_package_metadata_accept_the_same_pythons(minor):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    is_accepted = run_on("Darwin", "arm64", minor, IMPORT).returncode == 0
    assert is_accepted == (f"3.{minor}" in SpecifierSet(project["requires-python"])) == (minor < 15)
    assert is_accepted == (f"Programming Language :: Python :: 3.{minor}" in project["classifiers"])


def test_off_linux_there_is_one_worker(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert default_workers([Bundle.open(DEMO)], "cpu") == 1
    assert "needs Linux" in invoke("serve", "--workers=2").stderr

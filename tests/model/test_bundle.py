import json
import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import onnxruntime
import pytest

from tests.support import ROOT, SMALL, TICKETS, contents, invoke
from textcnn_model import Classifier
from textcnn_model.bundle.files import FILE_NAMES, Bundle, Destination
from textcnn_model.errors import BundleError
from textcnn_model.runtime.memory import vocabulary_size_of


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def test_a_bundle_holds_its_own_files_and_no_local_path(bundle):
    files = contents(bundle)
    assert set(files) == FILE_NAMES
    for path in (ROOT, sys.prefix, bundle.parent):
        assert not any(os.fsencode(path) in content for content in files.values())


@pytest.mark.parametrize("command", [["predict", "{}", "hello"], ["serve", "{}"], ["evaluate", "{}", TICKETS]])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda folder: folder.rename(folder.with_name("gone")), "no model folder"),
        (lambda folder: (folder / "config.json").unlink(), "config.json"),
        (lambda folder: (folder / "model.onnx").unlink(), "model.onnx"),
        (lambda folder: flip_a_byte(folder / "model.onnx"), "model.onnx is damaged"),
        (lambda folder: flip_a_byte(folder / "tokenizer.json"), "tokenizer.json is damaged"),
        (lambda folder: (folder / "config.json").write_text('{"format_'), "config.json is damaged"),
        (lambda folder: (folder / "config.json").write_bytes(b'{"\xff": 1}'), "config.json is damaged"),
        (lambda folder: (folder / "config.json").write_text("{}"), "not a textcnn model"),
        (lambda folder: edit_config(folder, labels=["a", "b"]), "4 different labels"),
        (lambda folder: edit_config(folder, format_version=99, labels=None), "upgrade textcnn-serve"),
    ],
)
def test_an_unusable_bundle_gives_a_one_line_error(bundle_copy, command, harm, cause):
    harm(bundle_copy)
    result = invoke(*(bundle_copy if part == "{}" else part for part in command), "--device", "cpu")
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert cause in line


def test_the_version_follows_the_content_and_the_name_follows_the_folder(bundle, bundle_copy):
    (bundle_copy / "weights.safetensors").unlink()
    copy = Classifier.load(bundle_copy)
    assert (copy.name, copy.version) == ("copy", Bundle.open(bundle).version)
    edit_config(bundle_copy, labels=list("abcd"))
    assert Bundle.open(bundle_copy).version != copy.version


def test_an_existing_out_is_refused_before_the_data_is_read(bundle_copy):
    result = invoke("train", "no-such-file.csv", "--out", bundle_copy)
    assert result.exit_code == 1
    assert "--overwrite" in result.stderr


@pytest.mark.parametrize("name", ["thesis.txt", "config.json"])
def test_overwrite_never_replaces_a_folder_that_is_not_a_model(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(BundleError, match="not a model"):
        Destination(tmp_path, overwrite=True)


def test_overwrite_keeps_the_users_other_files(bundle_copy):
    (bundle_copy / "notes.txt").write_text("mine")
    Destination(bundle_copy, overwrite=True).write(Bundle.open(bundle_copy).config, {"model.onnx": b"new"})
    assert set(contents(bundle_copy)) == {"config.json", "model.onnx", "notes.txt"}
    assert Bundle.open(bundle_copy).read("model.onnx") == b"new"
    assert list(bundle_copy.parent.iterdir()) == [bundle_copy]


@pytest.mark.parametrize("spelling", ["live", "live/", "./live/."])
@pytest.mark.parametrize("command", [["train", TICKETS], ["export", "live"]])
def test_a_link_is_never_written_through(bundle, bundle_copy, monkeypatch, command, spelling):
    monkeypatch.chdir(bundle_copy.parent)
    Path("live").symlink_to("copy")
    result = invoke(*command, "--out", spelling, "--overwrite")
    assert (result.exit_code, "is a link to copy" in result.stderr) == (1, True)
    assert contents(bundle_copy) == contents(bundle)


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o700, 0o600), (0o750, 0o640), (0o2775, 0o664)])
def test_overwrite_keeps_the_owner_and_the_permissions(bundle_copy, folder_mode, file_mode):
    files, config = contents(bundle_copy), Bundle.open(bundle_copy).config
    (bundle_copy / "rows.bin").unlink()
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in (*bundle_copy.iterdir(), bundle_copy):
        os.chown(path, *owner)
        path.chmod(folder_mode if path.is_dir() else file_mode)
    Destination(bundle_copy, overwrite=True).write(config, files)
    for path in (*(bundle_copy / name for name in FILE_NAMES), bundle_copy):
        status, mode = path.stat(), folder_mode if path.is_dir() else file_mode
        assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (*owner, mode)


def test_commands_on_one_out_take_turns(bundle_copy):
    config = Bundle.open(bundle_copy).config

    def write(number):
        if number % 2:
            with pytest.raises(BundleError, match="--overwrite"):
                Destination(bundle_copy)
        else:
            Destination(bundle_copy, overwrite=True).write(config, {"model.onnx": b"%d" % number})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(200)))
    assert int(Bundle.open(bundle_copy).read("model.onnx")) in range(0, 200, 2)
    assert list(bundle_copy.parent.iterdir()) == [bundle_copy]


def test_a_failed_export_keeps_the_training(tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr("textcnn_export.bundling.TOLERANCE", -1)
        assert invoke("train", TICKETS, "--out", tmp_path / "model", *SMALL, "--epochs=2").exit_code == 1
    [kept] = tmp_path.iterdir()
    assert "run `textcnn export` on it" in invoke("predict", kept, "refund").stderr
    assert invoke(*caplog.text.split("run: textcnn ")[1].split()).exit_code == 0
    assert Classifier.load(tmp_path / "model").config.training.epochs == 2


def test_a_run_that_ends_well_leaves_only_its_model(bundle):
    assert list(bundle.parent.iterdir()) == [bundle]


def test_a_failed_run_leaves_the_old_model(bundle, bundle_copy, tmp_path):
    (tmp_path / "one.csv").write_text("text,label\na,x\nb,x\n")
    assert invoke("train", tmp_path / "one.csv", "--out", bundle_copy, "--overwrite").exit_code == 1
    assert contents(bundle_copy) == contents(bundle)


@pytest.mark.parametrize(
    ("name", "version", "expected"),
    [
        ("format-1", "23e5fd0712a7", [0.66350538, 0.28776664, 0.41557792]),
        ("format-2", "554b951ba337", [0.67819864, 0.28509369, 0.89189738]),
        ("format-3", "de6a7e8687f9", [0.80201763, 0.27383977, 0.46588242]),
        ("format-4", "2437fd189450", [0.87591946, 0.21051346, 0.98147947]),
    ],
)
def test_a_released_bundle_keeps_its_version_and_predictions_and_exports_again(tmp_path, name, version, expected):
    old = ROOT / "tests" / "bundles" / name
    assert invoke("export", old, "--out", tmp_path / "new").exit_code == 0
    assert (Bundle.open(old).version, Bundle.open(tmp_path / "new").config.format_version) == (version, 4)
    for classifier in map(Classifier.load, (old, tmp_path / "new")):
        scores = [each.score for each in classifier.predict(["I was charged twice", "", "parcel"])]
        assert scores == pytest.approx(expected, abs=1e-6)
        assert classifier.config.training.epochs == 150


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_the_tables_of_an_older_bundle_are_those_that_its_graph_builds(name, tmp_path):
    bundle, options = Bundle.open(ROOT / "tests" / "bundles" / name), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "built.onnx")
    onnxruntime.InferenceSession(bundle.read("model.onnx"), options)
    sizes = [math.prod(each.dims) for each in onnx.load(tmp_path / "built.onnx").graph.initializer]
    assert bundle.config.tables.bytes_per_token == pytest.approx(4 * max(sizes) / vocabulary_size_of(bundle), rel=0.02)


STOPPED_WRITE = """
import os, signal, sys
from textcnn_model.bundle.files import Bundle, Destination

folder, stop_at, number = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
signal.signal(signal.SIGINT, signal.default_int_handler)
renames = []

def stop(event, arguments):
    if event == "os.rename":
        renames.append(arguments)
        if len(renames) == stop_at:
            signal.raise_signal(number)

sys.addaudithook(stop)
Destination(folder, overwrite=True).write(Bundle.open(folder).config, {"model.onnx": b"new"})
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("rename", [1, 2])
def test_a_run_stopped_during_the_swap_leaves_the_old_model(bundle, bundle_copy, stop, rename):
    command = [sys.executable, "-c", STOPPED_WRITE, bundle_copy, str(rename), str(stop.value)]
    assert subprocess.run(command, capture_output=True).returncode == -stop
    assert Classifier.load(bundle_copy).version == Bundle.open(bundle).version
    Destination(bundle_copy, overwrite=True)
    assert contents(bundle_copy) == contents(bundle)
    assert list(Path(bundle_copy).parent.iterdir()) == [bundle_copy]

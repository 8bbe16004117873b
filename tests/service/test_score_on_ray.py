import os
import subprocess
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import TEXTCNN, TICKETS, invoke

# Ray asks cloud metadata addresses as it starts, so it gets no network but loopback. This also ends its processes.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.mark.ray
def test_a_real_cluster_agrees_with_one_machine(bundle, tmp_path):
    lines = [*TICKETS.read_text().splitlines(), "", None]
    for day, rows in (("1", 130_000), ("2", 500), ("3", 0)):
        (folder := tmp_path / "in" / f"day={day}").mkdir(parents=True)
        columns = {"id": pa.array(range(rows), pa.int32()), "text": [lines[row % len(lines)] for row in range(rows)]}
        pq.write_table(
            pa.table(columns, pa.schema({"id": pa.int32(), "text": pa.string()})), folder / "0.parquet", 30_000
        )
    command = ["score", tmp_path / "in", "--model", bundle, "--top-k=2", "--out"]
    with tempfile.TemporaryDirectory() as home:  # Short, as Ray puts sockets in it.
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        on_ray = [*ISOLATED, *TEXTCNN, *command, tmp_path / "out", "--engine=ray"]
        result = subprocess.run(on_ray, env=variables, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[1:] == invoke(*command, tmp_path / "one.parquet").stdout.splitlines()[1:]

    one = pq.read_table(tmp_path / "one.parquet")
    many = pq.read_table(tmp_path / "out").sort_by([("source_file", "ascending"), ("source_row", "ascending")])
    assert many["source_row"].to_pylist() == one["id"].to_pylist()
    assert list(map(str, many["day"].to_pylist())) == one["day"].to_pylist()
    for name in set(one.column_names) - {"day"}:
        assert many[name].type == one[name].type
        assert many[name].to_pylist() == (
            pytest.approx(one[name].to_pylist(), abs=1e-6) if "score" in name else one[name].to_pylist()
        )


@pytest.mark.parametrize(("out", "cause"), [("in/out", "overlaps the input"), ("mine", "not even --overwrite")])
def test_no_other_folder_is_replaced(bundle, tmp_path, out, cause):
    for name in ("in", "mine"):
        (tmp_path / name).mkdir()
        pq.write_table(pa.table({"text": ["a"]}), tmp_path / name / "data.parquet")
    result = invoke("score", tmp_path / "in", "--model", bundle, "--out", tmp_path / out, "--engine=ray", "--overwrite")
    assert cause in result.stderr

import pytest

from textcnn_model.architecture.footprint import Memory
from textcnn_model.runtime.cgroup_limits import cpu_limit, memory_limit
from textcnn_service.server.processes.sizing import workers_that_fit


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": "1000"},
        {"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "1000"},
        {"own": "0::/a/b", "a/cpu.max": "100000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "1000"},
    ],
    ids=["v2", "v1", "nested"],
)
def test_a_cgroup_limits_cores_and_memory(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert (cpu_limit(tmp_path, tmp_path / "own"), memory_limit(tmp_path, tmp_path / "own")) == (1, 1000)


def test_workers_leave_room_for_a_reload():
    model = Memory(serving=200 * 10**6, loading=450 * 10**6)
    assert [workers_that_fit([model], gigabytes * 10**9) for gigabytes in (0, 1, 2, 4)] == [1, 1, 2, 4]

import subprocess
import sys

import pytest

from hiergp import DataError
from hiergp._utils import memory


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/batch/job", "batch", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/batch/job\n1:cpu:/",
            "memory/batch",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_cap_on_a_parent_control_group_counts_and_file_cache_is_free(
    tmp_path, monkeypatch, membership, folder, names
):
    cap, use, cache = names
    (tmp_path / folder / "job").mkdir(parents=True)
    stat = f"{cache} 10000000\n{cache.replace('inactive', 'active')} 40000000\n"
    files = {cap: "300000000\n", use: "250000000\n", "memory.stat": stat}
    for name, text in (files | {f"job/{cap}": "max\n"}).items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    memory.require_memory(99e6, "This", "")
    with pytest.raises(DataError, match=r"This needs about 2\.0 GB .* 100 MB is free\. Do less"):
        memory.require_memory(2e9, "This", "Do less.")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_a_cap_on_the_address_space_counts():
    script = (
        "import resource; from hiergp._utils.memory import free_memory;"
        "resource.setrlimit(resource.RLIMIT_AS, (300_000_000, -1)); print(free_memory())"
    )
    assert 1e8 < float(subprocess.check_output([sys.executable, "-c", script])) < 3e8

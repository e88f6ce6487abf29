import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hiergp import SettingError
from hiergp._utils.atomic import write_file, write_folder

BOOKKEEPING = (".hiergp-files.json", ".hiergp.lock")


def text(content):
    return lambda path: path.write_text(content)


def interrupted(path):
    path.write_text("half")
    raise KeyboardInterrupt


def contents(folder):
    return {p.name: p.read_text() for p in folder.iterdir() if p.name not in BOOKKEEPING}


def test_an_interrupted_run_leaves_earlier_results_whole(tmp_path):
    write_folder(tmp_path, {"a": text("old"), "b": text("old")}, [])
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, {"a": text("new"), "c": interrupted}, [])
    with pytest.raises(KeyboardInterrupt):
        write_file(tmp_path / "b", interrupted)
    assert contents(tmp_path) == {"a": "old", "b": "old"}


def test_only_untouched_results_of_the_last_run_are_cleared(tmp_path):
    write_folder(tmp_path, dict.fromkeys(["stale", "edited", "input"], text("old")), [])
    for name in ("edited", "notes"):
        (tmp_path / name).write_text("mine")
    write_folder(tmp_path, {"a": text("new")}, [tmp_path / "input"])
    assert contents(tmp_path) == {"a": "new", "edited": "mine", "notes": "mine", "input": "old"}


def test_a_users_file_that_is_in_the_way_is_kept(tmp_path):
    for content in ("mine", "edited"):
        (tmp_path / "a.csv").write_text(content)
        assert list(write_folder(tmp_path, {"a.csv": text("new")}, [])) == [tmp_path / "a.csv"]
    assert not write_folder(tmp_path, {"a.csv": text("newer")}, [])
    assert contents(tmp_path) == {"a.csv": "newer", "a.kept1.csv": "mine", "a.kept2.csv": "edited"}


def test_an_input_is_not_overwritten_under_any_name(tmp_path):
    (data := tmp_path / "data.csv").write_text("data")
    (tmp_path / "link.csv").symlink_to(data)
    with pytest.raises(SettingError, match="input"):
        write_file(tmp_path / "link.csv", text("new"), [data])
    with pytest.raises(SettingError, match="input"):
        write_folder(tmp_path, {"a": text("new"), "data.csv": text("new")}, [data])
    assert contents(tmp_path) == {"data.csv": "data", "link.csv": "data"}


def test_a_private_file_stays_private(tmp_path):
    write_file(tmp_path / "a", text("old")).chmod(0o600)
    assert write_file(tmp_path / "a", text("new")).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", range(8))
def test_a_move_that_fails_is_undone(tmp_path, monkeypatch, failing, error):
    write_folder(tmp_path, dict.fromkeys("ab", text("old")), [])
    (tmp_path / "c").write_text("mine")
    moves, replace = iter(range(99)), Path.replace

    def fail_once(source, target):
        if next(moves) == failing:
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(error):
        write_folder(tmp_path, dict.fromkeys("abc", text("new")), [])
    assert contents(tmp_path) == {"a": "old", "b": "old", "c": "mine"}
    assert not write_folder(tmp_path, dict.fromkeys("ab", text("new")), [])


def test_simultaneous_runs_leave_the_results_of_one(tmp_path):
    def run(number):
        write_folder(tmp_path, dict.fromkeys(["a", "b", f"only{number}"], text(str(number))), [])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(12)))
    last = contents(tmp_path)["a"]
    assert contents(tmp_path) == dict.fromkeys(["a", "b", f"only{last}"], last)


def test_the_next_run_clears_what_a_killed_one_left(tmp_path):
    script = (
        "import os, sys, pathlib; from hiergp._utils.atomic import write_folder;"
        "write_folder(pathlib.Path(sys.argv[1]), {'a': lambda _: os._exit(9)}, [])"
    )
    assert subprocess.call([sys.executable, "-c", script, tmp_path]) == 9
    assert any(path.is_dir() for path in tmp_path.iterdir())
    write_folder(tmp_path, {"a": text("new")}, [])
    assert contents(tmp_path) == {"a": "new"}


def test_files_are_staged_with_the_permissions_of_an_ordinary_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    write_file(tmp_path / "a", lambda path: path.write_text(str(path.parent.stat().st_mode)))
    assert int((tmp_path / "a").read_text()) == (tmp_path / "plain").stat().st_mode

import pytest

from hiergp import SettingError
from hiergp._utils.atomic import write_file, write_folder


def text(content):
    return lambda path: path.write_text(content)


def interrupted(path):
    path.write_text("half")
    raise KeyboardInterrupt


def contents(folder):
    return {p.name: p.read_text() for p in folder.iterdir() if p.name != ".hiergp-files.json"}


def test_an_interrupted_run_leaves_earlier_results_whole(tmp_path):
    write_folder(tmp_path, {"a": text("old"), "b": text("old")}, [])
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, {"a": text("new"), "c": interrupted}, [])
    with pytest.raises(KeyboardInterrupt):
        write_file(tmp_path / "b", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path / "new" / "deep", {"a": interrupted}, [])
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

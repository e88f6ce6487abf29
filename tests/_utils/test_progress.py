import io
import time

from hiergp._utils import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_only_slow_outermost_work_gets_a_bar_even_within_one_step(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 600)
    with progress.track("Quick", 1) as advance:
        advance()
    assert not terminal.getvalue()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.track("Outer [b]", 2), progress.track("Inner", 2):
        deadline = time.monotonic() + 30
        while "Outer [b]" not in terminal.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.02)
    assert "Inner" not in terminal.getvalue()

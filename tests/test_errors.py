import pytest

from hiergp.errors import DataError, SettingError, require_count, require_within_limit


def test_work_past_a_limit_is_refused_with_both_figures():
    require_within_limit(1000, 1000, "This", "pairs", "")
    with pytest.raises(
        DataError, match=r"^This needs 1,001 pairs, and the limit is 1,000\. Do less"
    ):
        require_within_limit(1001, 1000, "This", "pairs", "Do less.")
    with pytest.raises(DataError, match=r"1\.0e\+400 pairs"):
        require_within_limit(10**400, 1000, "This", "pairs", "")


def test_a_count_may_have_a_limit():
    require_count("restarts", 1000, most=1000)
    with pytest.raises(SettingError, match="restarts is 1,001, and the limit is 1,000"):
        require_count("restarts", 1001, most=1000)

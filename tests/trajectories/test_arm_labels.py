import pytest

from hiergp.trajectories.arm_labels import find_combinations, find_reference


@pytest.mark.parametrize(
    ("names", "control", "plain"),
    [
        (["Cetuximab + vehicle", "Cetuximab + X", "Vehicle"], "Vehicle", True),
        (["anti-PD1", "PBS"], "PBS", True),
        (["Cisplatin in DMSO", "DMSO"], "DMSO", True),
        (["aCTLA4", "Isotype"], "Isotype", True),
        (["aPD1 + vehicle", "IgG2a + vehicle", "IgG2a + X"], "IgG2a + vehicle", True),
        (["Control, positive", "Drug", "Negative control"], "Negative control", True),
        (["shCtrl", "shMYC"], "shCtrl", True),
        (["Drug", "No treatment"], "No treatment", True),
        (["Group 1: 5-FU", "Group 2: saline"], "Group 2: saline", True),
        (["g084_01_t_00", "g084_00_t_00", "g084_00_t_10"], "g084_00_t_00", True),
        (["0.5 mg", "0 mg", "10 mg"], "0 mg", True),
        (["Drug", "Untreated", "Vehicle"], "Vehicle", False),
        (["X + Y", "X + vehicle"], "X + vehicle", False),
        (["Conatumumab", "Vehicle (0.5% MC)"], "Vehicle (0.5% MC)", False),
        (["A", "B"], "A", False),
        (["Group 0", "Group 1"], "Group 0", False),
    ],
)
def test_the_control_is_found_by_its_label(names, control, plain):
    assert find_reference(names) == (names.index(control), plain)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Vehicle", "A + vehicle", "B", "B+A", "B + C"], [(3, 2, 1)]),
        (["0, 0", "0, 5", "2.5, 0", "2.5, 5", "7, 5"], [(3, 2, 1)]),
        (["dose 0", "dose 1", "dose 2"], []),
    ],
)
def test_combinations_are_found_by_their_labels(names, expected):
    assert find_combinations(names, 0) == expected

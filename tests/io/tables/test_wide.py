"""One study, laid out as people publish it."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import workbooks

import hiergp as hg
from hiergp.data.table import left_out, select
from hiergp.io.tables.reading import TableFile

DAYS = [0, 4, 7, 11, 14]
SIZES = (100 * np.exp(np.random.default_rng(1).normal(np.array(DAYS) / 9, 0.2, (6, 5)))).round(1)
MICE = [f"m{number}" for number in range(1, 7)]
ARMS = ["Saline"] * 3 + ["Drug"] * 3
SPARSE_ARMS = ["Saline", "", "", "Drug", "", ""]
NUMBERED = [f"{arm} {number}" for arm in ARMS[2:4] for number in (1, 2, 3)]
HALVES = SIZES[:3], SIZES[3:]
MEANS = [half.mean(axis=0).round(1) for half in HALVES]
SEMS = [(half.std(axis=0, ddof=1) / 3**0.5).round(2) for half in HALVES]


def across(*labels, sizes=SIZES):
    return [[*own, *row] for *own, row in zip(*labels, sizes, strict=True)]


def down(sizes=SIZES, days=DAYS):
    return [[day, *column] for day, column in zip(days, np.transpose(sizes), strict=True)]


def headed(form):
    return [["arm", "mouse", *map(form.format, DAYS)], *across(ARMS, MICE)]


PLAIN = headed("{}")
ABOVE = [["", *SPARSE_ARMS], ["day", *MICE], *down()]
SUMMARISED = [
    *PLAIN[:4], ["Saline", "Media", *MEANS[0]], ["", "EE", *SEMS[0]], ["", "n", *[3] * 5],
    *PLAIN[4:], ["Drug", "Media", *MEANS[1]], ["", "Todos", *SIZES.mean(axis=0).round()],
]  # fmt: skip
SHEETS = {
    **{
        form: (headed(form), MICE)
        for form in [
            "{}", "{:.2E}", "Day {}", "D{}", "{} days", "X{}", "Day-{}", "size_{}", "Day {} (n=6)",
            "Volume day {} (mm3)", "CD4_d{}",
        ]
    },
    "other columns": (
        [["cage", *PLAIN[0], "IL6", "note"], *([7, *row, 1.5, "ok"] for row in PLAIN[1:])], MICE
    ),
    "a second quantity": (
        [[*headed("size_d{}")[0], "weight_d0", "weight_d7"], *([*r, 20, 21] for r in PLAIN[1:])],
        MICE,
    ),
    "a baseline": ([["arm", "mouse", "Baseline", *headed("Day {}")[0][3:]], *PLAIN[1:]], MICE),
    "merged arms": ([PLAIN[0], *across(SPARSE_ARMS, MICE)], MICE),
    "unheaded labels": ([["", "", *DAYS], *across(SPARSE_ARMS, MICE)], MICE),
    "day in the corner": ([["", "day", *DAYS], *PLAIN[1:]], MICE),
    "names over the times": (
        [["Fig. 2"], ["arm", "mouse", "Days after treatment"], ["", "", *DAYS], *PLAIN[1:]], MICE
    ),
    "a quantity and its unit over the times": (
        [["arm", "mouse", "Tumor size (mm3)"], ["", "", *DAYS], *PLAIN[1:]], MICE
    ),
    "dates and days under the names": (
        [
            ["arm", "mouse", "size, mm3"], ["", "", *(f"2024-03-{d + 1:02}" for d in DAYS)],
            ["", "", *DAYS], *PLAIN[1:],
        ],
        MICE,
    ),
    "several quantities for each time": (
        [
            ["arm", "mouse", *(cell for day in DAYS for cell in (f"Day {day}", ""))],
            ["", "", *["length", "size"] * 5],
            *across(ARMS, MICE, sizes=[[x for size in own for x in (5, size)] for own in SIZES]),
        ],
        MICE,
    ),
    "other statistics after the summaries": (
        [*SUMMARISED, ["Drug", "Inhibición", 3, 11, 25, 31, 44]], MICE
    ),
    "a note beside a label": ([*PLAIN, ["Sizes are in mm3", "", "see methods"]], MICE),
    "names under the times": ([["", "", *DAYS], ["arm", "mouse"], *PLAIN[1:]], MICE),
    "dates over the days": (
        [["", "Date", *(f"2024-03-{d + 1:02}" for d in DAYS)], *PLAIN, [], ["Means are of 3"]], MICE
    ),
    "titles among the rows": (
        [["mouse", *DAYS], ["Saline"], *across(MICE)[:3], ["Drug"], *across(MICE)[3:]], MICE
    ),
    "stacked blocks": (
        [
            ["Saline"], ["mouse", *DAYS], *across("123", sizes=HALVES[0]), [],
            ["Drug"], ["mouse", *DAYS], *across("123", sizes=HALVES[1]),
        ],
        NUMBERED,
    ),
    "arms in the corners of blocks": (
        [["Saline", *DAYS], *across(MICE)[:3], ["Drug", *DAYS], *across(MICE)[3:]], MICE
    ),
    "blocks with no names": (
        [["Saline"], ["", *DAYS], *across(MICE)[:3], ["Drug"], ["", *DAYS], *across(MICE)[3:]], MICE
    ),
    "row numbers": ([["", *PLAIN[0]], *across(range(6), ARMS, MICE)], MICE),
    "arms down a column, with no IDs": (
        [["arm", *DAYS], *across(SPARSE_ARMS)], [f"line {line}" for line in range(2, 8)]
    ),
    "several quantities for each mouse": (
        [
            ["", "Saline", *[""] * 5, "Drug"],
            ["", *(cell for mouse in MICE for cell in (mouse, ""))],
            ["day", *["length", "size"] * 6],
            *down([row for own in SIZES for row in ([5] * 5, own)]),
        ],
        MICE,
    ),
    "a body weight": (
        [ABOVE[0], [*ABOVE[1], "Mean weight (g)"], *([*row, 21] for row in down())], MICE
    ),
    "arms centred": (
        [
            ["", "", "Saline", "", "", "", "Drug"],
            ["day", *MICE[:3], "", *MICE[3:]],
            *([*row[:4], "", *row[4:]] for row in down()),
        ],
        MICE,
    ),
    "a title over the time": (
        [["day", *SPARSE_ARMS], ["(after implant)", *MICE], *down()], MICE
    ),
    "arm in the corner": ([["arm", *SPARSE_ARMS], ["day", *MICE], *down()], MICE),
    "arms side by side, times across": (
        [
            ["Saline", *[""] * 6, "Drug"],
            ["mouse", *DAYS, "", "mouse", *DAYS],
            *([*a, "", *b] for a, b in zip(across(MICE)[:3], across(MICE)[3:], strict=True)),
        ],
        MICE,
    ),
    "summary rows": (SUMMARISED, MICE),
    "summary rows at the end": (
        [*PLAIN, *(["", "平均", *row] for row in (MEANS[0], SEMS[0], MEANS[1], SEMS[1]))], MICE
    ),
    "arms above": (ABOVE, MICE),
    "arms above, with a title and notes": (
        [["Fig. 2"], ["", "Volume (mm3)"], *ABOVE, ["p < 0.05"], ["AUC", *range(6)]], MICE
    ),
    "arms below": ([["day", *MICE], ["", *ARMS], *down()], MICE),
    "arms in the header": ([["day", *SPARSE_ARMS], ["", 1, 2, 3, 1, 2, 3], *down()], NUMBERED),
    "arms alone": ([["day", *SPARSE_ARMS], *down()], NUMBERED),
    "arms repeated": ([["day", *ARMS], *down()], NUMBERED),
    "arms in the IDs": ([["day", *NUMBERED], *down()], NUMBERED),
    "rows with names": (
        [["mouse", *MICE], ["sex", *"FMFMFM"], ["arm", *ARMS], *down()], MICE
    ),
    "no names": ([ABOVE[0], ["", *MICE], *down(days=[f"Day {d}" for d in DAYS])], MICE),
    "units": ([*ABOVE[:2], ["d", *["mm3"] * 6], *down()], MICE),
    "dates and notes": (
        [
            ["", "", "", *SPARSE_ARMS],
            ["Date", "day", "Week", *MICE, "Remarks"],
            *([f"2024-03-{r[0] + 1:02}", r[0], r[0] // 7, *r[1:], "ok"] for r in down()),
        ],
        MICE,
    ),
    "summary columns": (
        [
            ["", "Saline", "", "", "", "", "Drug"],
            ["day", *MICE[:3], "Ø", "±", *MICE[3:], "Ø", "±"],
            *down([*HALVES[0], MEANS[0], SEMS[0], *HALVES[1], MEANS[1], SEMS[1]]),
        ],
        MICE,
    ),
    "blocks side by side": (
        [
            ["Saline", "", "", "", "", "Drug"],
            ["day", 1, 2, 3, "", "day", 1, 2, 3],
            *([*a, "", *b] for a, b in zip(*map(down, HALVES), strict=True)),
        ],
        NUMBERED,
    ),
    "stacked blocks of columns": (
        [
            ["Saline"], ["day", *MICE[:3]], *down(HALVES[0]),
            ["Drug"], ["day", *MICE[3:]], *down(HALVES[1]),
        ],
        MICE,
    ),
}  # fmt: skip


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        text = "".join(",".join(map(str, row)) + "\n" for row in rows)
        (tmp_path / "sheet.csv").write_text(text, "utf-8")
        return tmp_path / "sheet.csv"

    return save


def read(path, labels=("mouse", "arm"), **options):
    file = TableFile(path, wide=True, **options)
    return select(file, labels=labels, time=["day"], numbers=["size"])


def readings(frame):
    return sorted(map(tuple, frame[["mouse", "arm", "day", "size"]].to_numpy()))


def expected(mice=MICE):
    return sorted(
        (mouse, arm, day, size)
        for mouse, arm, row in zip(mice, ARMS, SIZES, strict=True)
        for day, size in zip(DAYS, row, strict=True)
    )


@pytest.mark.filterwarnings("ignore:The wide sheet")
@pytest.mark.parametrize("name", SHEETS)
def test_every_layout_gives_the_same_readings(saved, tmp_path, name):
    rows, mice = SHEETS[name]
    assert readings(read(saved(rows)).frame) == expected(mice)
    workbooks.write_xlsx(book := tmp_path / "sheet.xlsx", rows)
    assert readings(read(book).frame) == expected(mice)
    frame = hg.read_table(book, wide=("mouse", "size"), keep=["day", "arm"])
    assert readings(frame) == expected(mice)


def test_what_was_read_and_left_aside_is_said(saved):
    table = read(saved([[*row, "x"] for row in SUMMARISED]))
    assert left_out(table, {}).to_numpy().tolist() == [
        ["summaries of other rows", 5, "lines 5, 6, 7, 11 and 12"],
        ["headings that are not times", 1, "column 'x'"],
    ]
    assert "30 readings" in table.layout.description
    assert "mouse from column B (6: m1, ..., m6)" in table.layout.description
    with pytest.warns(UserWarning, match="30 readings.*Left out: summaries"):
        hg.read_table(saved(SUMMARISED), wide=("day", "size"), keep=["mouse", "arm"])


@pytest.mark.parametrize("form", ["size_%Y-%m-%d", "X%Y.%m.%d", "%d/%m/%Y", "%d %b %Y", "v%Y%m%d"])
def test_headings_may_be_dates(saved, form):
    dates = pd.Timestamp("2023-05-02") + pd.to_timedelta(DAYS, "D")
    frame = read(saved([["arm", "mouse", *dates.strftime(form)], *PLAIN[1:]])).frame
    assert readings(frame.assign(day=(frame["day"] - dates[0]).dt.days)) == expected()


@pytest.mark.parametrize("months", [["Jan", "Feb", "Mar"], [1, 2, 3]])
def test_years_by_months(saved, months):
    rows = [["year", *months, "Annual"], [1990, 1.5, 2, 3, 9], [1991, 4, 5, 6, 9]]
    table = select(TableFile(saved(rows), wide=True), time=["year", "month"], numbers=["y"])
    assert table.numbers("y").tolist() == [1.5, 4, 2, 5, 3, 6]
    with pytest.raises(hg.DataError, match=r"no header row.*Line 1 has '1990'"):
        select(TableFile(saved(rows[1:]), wide=True), time=["year", "month"], numbers=["y"])


def test_ids_in_headings_stay_text_and_keys_alone_serve_for_prediction(saved):
    file = TableFile(saved([["day", "1.1", "1.10"], [0, "", ""]]), wide=True)
    keys = select(file, labels=["mouse"], time=["day"]).frame
    assert keys.to_dict("list") == {"mouse": ["1.1", "1.10"], "day": [0, 0]}


def test_a_frame_is_read_like_its_sheet(saved):
    frames = [
        pd.read_csv(saved(PLAIN)),
        pd.DataFrame(SIZES.T, pd.Index(DAYS, name="day"), pd.MultiIndex.from_arrays([ARMS, MICE])),
    ]
    for frame in frames:
        long = hg.read_table(frame, wide=("mouse", "size"), keep=["day", "arm"])
        assert readings(long) == expected()


def test_names_that_say_nothing_of_time(saved):
    frame = hg.read_table(saved([["x", "a", "b"], [0, 1, 3]]), wide=("who", "y"), keep="x")
    assert frame.to_dict("list") == {"x": [0, 0], "who": ["a", "b"], "y": [1, 3]}


@pytest.mark.parametrize(
    ("rows", "options", "mice"),
    [
        (ABOVE, {"pick": ("m1", "M4")}, ["m1", "m4"]),
        (ABOVE, {"drop": ("Drug", "m2")}, ["m1", "m3"]),
        (PLAIN, {"drop": ("Drug",)}, MICE[:3]),
        ([*PLAIN, [], *PLAIN], {"cells": "9:11"}, MICE[:2]),
        (SUMMARISED[:5], {"real": ("Media",)}, [*MICE[:3], "Media"]),
    ],
)
def test_users_can_override(saved, rows, options, mice):
    assert read(saved(rows), ["mouse"], **options).frame["mouse"].unique().tolist() == mice


def changed(rows, row, column, cell):
    rows = [list(each) for each in rows]
    rows[row][column] = cell
    return rows


@pytest.mark.parametrize(
    ("rows", "message", "count"),
    [
        (changed(PLAIN, 2, 4, "dead"), "Column '7' has 'dead' in line 3", 29),
        (changed(changed(ABOVE, 3, 2, "X"), 4, 3, "12*"), "Column 'm2' has 'X' in line 4", 28),
        (changed(ABOVE, 3, 2, -999), "Column 'm2' has '-999' in line 4", 29),
        (changed(ABOVE, 1, 6, "Mean"), "Column G is headed 'Mean'", 25),
        (changed(PLAIN, 6, 1, "SEM"), "Line 7 has 'SEM'", 25),
        (changed(PLAIN, 6, 1, "Drug mean (mm3)"), "Line 7 has 'Drug mean", 25),
        ([["mouse", *(f"0{d}/01/2024" for d in range(1, 6))], *across(MICE)], "Line 1 has the", 30),
        ([["mouse", "v_d0", "v_d1", "v_d2", "w_d0", "w_d1"], *across(MICE)], "several kinds", 18),
        ([["day", *DAYS], *across(range(1, 7))], "The times could be the headings", 30),
    ],
)
def test_a_refusal_names_the_users_cells_and_its_remedy_works(saved, rows, message, count):
    with pytest.raises(hg.DataError, match=message) as refusal:
        read(saved(rows), ["mouse"])
    offered = re.search(r"(--\w+[ =]('.*?'|[-\w]+) ?)+", str(refusal.value))[0]
    words = shlex.split(offered.replace("=", " "))
    option, values = words[0].removeprefix("--"), tuple(words[1::2])
    value = values[0] if option in ("dates", "headings") else values
    assert read(saved(rows), ["mouse"], **{option: value}).frame["size"].count() == count


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["day", "a", "a"], [0, 1, 1]], "different headings"),
        ([["day", "a", "b", ""], [0, 1, 2, 3]], "Column D has measurements, but no heading"),
        ([["mouse", "day", "size"], ["a", 1, 1]], "leave out --wide"),
        ([["Days", *MICE], *down()], "Did you mean 'Days'"),
        ([["Animal", "day", "m1"], ["a", "x", "y"]], "no measurements"),
        (SHEETS["stacked blocks"][0], "'Saline' and 'Drug'.*--arm arm"),
        (SHEETS["arms in the header"][0], "'Saline' and 'Drug'.*--arm arm"),
        ([PLAIN[0], *across(ARMS, "123123")], "second --group"),
    ],
)
def test_a_sheet_that_cannot_be_read_is_refused(saved, rows, message):
    with pytest.raises(hg.DataError, match=message):
        read(saved(rows), ["mouse"])


def test_a_models_message_points_to_the_cell(saved):
    model = hg.TrajectoryGP(y="size", time="day", group="mouse", transform="log")
    with pytest.raises(hg.DataError, match=r"Column 'm2' has '0.*' in line 4"):
        model.fit(TableFile(saved(changed(ABOVE, 3, 2, 0)), wide=True))


def test_a_covariate_that_was_seldom_measured_is_not_filled_in(saved):
    rows = [["day", "pH", "a"], [0, 7, 1], [1, "", 2], [2, 8, 3], [3, "", 4]]
    frame = hg.read_table(saved(rows), wide=("site", "count"), keep=["day", "pH"])
    assert frame["pH"].count() == 2


@pytest.mark.parametrize(
    "rows",
    [
        [*PLAIN, [], *across(ARMS, MICE, sizes=SIZES / SIZES[:, :1])],
        [
            ["arm", "mouse", "quantity", *DAYS],
            *(
                row
                for arm, mouse, *sizes in PLAIN[1:]
                for row in ([arm, mouse, "size", *sizes], ["", "", "weight", 20, 21, 22, 21, 20])
            ),
        ],
    ],
)
def test_a_second_quantity_in_other_rows_is_not_taken_for_replicates(saved, rows):
    with pytest.raises(hg.DataError, match="are both for mouse 'm1'"):
        read(saved(rows))


SPANNING = [cell for day in DAYS for cell in (f"Day {day}", "", "")]
REPLICATES = ["Rep 1", "Rep 2", "Rep 3"] * len(DAYS)
BY_ARM = [[arm, *half.T.ravel()] for arm, half in zip(ARMS[2:4], HALVES, strict=True)]


@pytest.mark.parametrize("corner", [("arm", ""), ("", "arm")])
def test_replicates_under_each_time_are_the_individuals_of_an_arm(saved, corner):
    rows = [[corner[0], *SPANNING], [corner[1], *REPLICATES], *BY_ARM]
    mice = [f"line {line} Rep {number}" for line in (3, 4) for number in (1, 2, 3)]
    assert readings(read(saved(rows)).frame) == expected(mice)


def test_replicates_of_an_individual_are_all_read_and_are_no_arms(saved):
    path = saved([["mouse", *SPANNING], ["", *REPLICATES], *BY_ARM])
    every = sorted(
        (arm, day, size)
        for arm, row in zip(ARMS, SIZES, strict=True)
        for day, size in zip(DAYS, row, strict=True)
    )
    frame = read(path, labels=("mouse",)).frame
    assert sorted(map(tuple, frame[["mouse", "day", "size"]].to_numpy())) == every
    with pytest.raises(hg.DataError, match="no column or row of headings for 'arm'"):
        read(path)


@pytest.mark.parametrize("under", [[], [["", *[1, 2, 3] * len(DAYS)]]])
def test_further_columns_under_a_time_are_not_dropped(saved, under):
    with pytest.raises(hg.DataError, match="head them Rep 1"):
        read(saved([["arm", *SPANNING], *under, *BY_ARM]))


def test_dated_headings_need_a_year(saved):
    with pytest.raises(hg.DataError, match="has no year"):
        read(saved([["arm", "mouse", *(f"{day + 1}-May" for day in DAYS)], *PLAIN[1:]]))


def test_a_time_may_be_written_once_for_the_rows_of_all_arms(saved):
    rows = [["day", "arm", "1", "2", "3"]]
    for (day, *saline), (_, *drug) in zip(*map(down, HALVES), strict=True):
        rows += [[day, "Saline", *saline], ["", "Drug", *drug]]
    assert readings(read(saved(rows)).frame) == expected("123123")


@pytest.mark.filterwarnings("ignore:The wide sheet gave")
def test_a_column_unlike_the_numbered_individuals_must_be_dropped_or_confirmed():
    def mice(heading, values, **options):
        sheet = pd.DataFrame({"day": DAYS} | dict(zip(MICE, SIZES, strict=True)))
        sheet[heading] = values
        return set(hg.read_table(sheet, wide=("mouse", "size"), keep="day", **options)["mouse"])

    humidity = [45, 51, 48, 50, 47]
    with pytest.raises(hg.DataError, match="headed 'humidity', is unlike 'm1'"):
        mice("humidity", humidity)
    assert mice("humidity", humidity, drop="humidity") == set(MICE)
    assert mice("runt", humidity, real="runt") == {*MICE, "runt"}
    assert mice("control", [104, 210, 380, 720, 1300]) == {*MICE, "control"}

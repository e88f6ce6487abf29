import pandas as pd
import pytest

from hiergp import DataError
from hiergp.data.table import select
from hiergp.io.tables.cells import CellFormat
from hiergp.io.tables.dates import to_datetimes
from hiergp.io.tables.origin import Locator
from hiergp.io.tables.reading import TableFile

DAYS = pd.Series(pd.to_datetime(["2024-01-02", "2024-01-31", None, "2024-09-05"]))


def parsed(cells, order=None):
    column = pd.Series(cells, name="date")
    return to_datetimes(column, Locator(column.index), CellFormat(dates=order))[0]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y",
        "%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y", "%A, %dth %B %Y",
        "%Y-%m-%dT00:00:00Z", "%d/%m/%Y 00:00", "%m/%d/%Y 12:00:00 AM",
    ],
)  # fmt: skip
def test_usual_spellings(form):
    assert parsed(DAYS.dt.strftime(form)).tolist() == DAYS.tolist()


@pytest.mark.parametrize("cell", ["2024-04", "Apr 2024", "04/2024", "Apr-24", "2024 Q2", "Q2-2024"])
def test_months_and_quarters_start_on_their_first_day(cell):
    assert parsed([cell])[0] == pd.Timestamp("2024-04-01")


def test_times_of_day():
    assert parsed(["13/01/1955 1:30:05.5 pm"])[0] == pd.Timestamp("1955-01-13 13:30:05.5")


def test_offsets_count_for_hourly_readings_but_not_for_daily_ones():
    hourly = parsed(["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"])
    daily = parsed(["2024-03-31T00:00+01:00", "2024-04-01T00:00+02:00"])
    assert hourly.diff()[1] == pd.Timedelta(hours=1)
    assert daily.diff()[1] == pd.Timedelta(days=1)


@pytest.mark.parametrize("cells", [["01/02/2024", "01/03/2024"], ["24-01-13", "24-01-20"]])
def test_an_open_order_is_refused(cells):
    with pytest.raises(DataError, match="could be"):
        parsed(cells)


def test_a_stated_order_is_followed():
    assert [
        parsed(["01/02/03"], order)[0].date().isoformat() for order in ("dmy", "mdy", "ymd")
    ] == [
        "2003-02-01",
        "2003-01-02",
        "2001-02-03",
    ]


@pytest.mark.parametrize(
    "cell", ["2024-02-30", "01/31/2024", "soon", "3 Foo 2024", "0/1/2024", "2024-01-1²"]
)
def test_what_is_no_date_is_named(cell):
    with pytest.raises(DataError, match=cell):
        parsed(["30/01/2024", "31/01/2024", cell])


@pytest.mark.parametrize("first", [1995, 2001])
@pytest.mark.parametrize("wide", [False, True])
def test_a_winter_counts_as_its_first_year(tmp_path, first, wide):
    years = list(range(first, first + 8))
    winters = [f"{year}/{(year + 1) % 100:02}" for year in years]
    rows = [["site", *winters], ["a", *"31415926"]]
    rows = rows if wide else [["winter", "count"], *zip(winters, "31415926", strict=True)]
    (path := tmp_path / "birds.csv").write_text("\n".join(map(",".join, rows)))
    labels = ["site"] if wide else []
    table = select(TableFile(path, wide=wide), labels=labels, time=["winter"], numbers=["count"])
    assert table.frame["winter"].tolist() == years

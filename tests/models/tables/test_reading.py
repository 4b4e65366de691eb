import datetime

import numpy as np
import pytest

from minigraph.models import read_table

pd = pytest.importorskip("pandas")

CLEAN = {"price": [1200.5, -3, 0.25], "floor area": [1, 2.5, 30]}


def read(tmp_path, content, names=tuple(CLEAN), **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return {name: list(x) for name, x in read_table(path, names, **options).columns.items()}


@pytest.mark.parametrize(
    "text",
    [
        "floor area,price\n1,1200.5\n2.5,-3\n30,0.25",
        "\ufefffloor area,price\r\n1,1200.5\r\n2.5,-3\r\n30,0.25\r\n",
        "floor area,price\r1,1200.5\r2.5,-3\r30,0.25\r",
        '"floor area","price"\n"1","1,200.5"\n"2.5","\u22123"\n"30","2.5e-1"\n',
        "floor area,price\n1,1200.5,\n2.5,-3,\n30,0.25,\n",
        "floor area,price,\n1,1200.5,\n\n  \n2.5,-3,\n30,0.25,\n,,\n",
        "floor area;price\n1;1200,5\n2,5;-3\n30;0,25\n",
        "floor area;price\n1;1.200,5\n2,5;-3\n30;0,25\n",
        "floor area\tprice\n1\t1 200,5\n2,5\t-3\n30\t,25\n",
        'floor area,price\n1,"1200,5"\n"2,5",-3\n30,"0,25"\n',
        "floor_area|price\n1|1200.5\n2.5|-3\n30|0.25\n",
        "  FloorArea   price\n  1   1200.5\n  2.5   -3\n 30   0.25\n",
        " Floor  Area , PRICE \n1 , 1200.5\n2.5, -3\n30, 0.25 \n",
        "Price\nFlats, by area; a draft\n\n,floor area,price\n,1,1200.5\n,2.5,-3\n,30,0.25\n",
        "# floor_area price\n1 1200.5\n2.5 -3\n30 0.25\n",
        "# floor_area, price\n1 1200.5\n2.5 -3\n30 0.25\n",
        "# price against floor_area\n#floor_area\tprice\n#-----\n1\t1200.5\n2.5\t-3\n30\t0.25\n",
        'floor area,price\n1,1200.5\n# a 5" gap\n#2,4\n2.5,-3\n30,0.25\nSource: our own\n',
        "floor area    price\n1   1200.5\n2.5 \t -3\n30   0.25  \n",
        '"floor area" "price"\n"1" 1 1200.5\n"2" 2.5 -3\n"3" 30 0.25\n',
        '"","floor area","price"\n"1",1,1200.5\n"2",2.5,-3\n"3",30,0.25\n',
        "floor area,price\nm²,€\n1,1200.5\n2.5,-3\n30,0.25\n".encode("cp1252"),
        "floor area\tprice\r\n1\t1200.5\r\n2.5\t-3\r\n30\t0.25\r\n".encode("utf-16"),
        'floor area,price\n100%,"$1,200.50"\n250%,($3.00)\n3000%,$0.25\n',
        "floor area;price\n1 m²;1.200,5 €\n2,5 m²;-3 €\n30 m²;0,25 €\n",
        "```csv\nfloor area,price\n1,1200.5\n2.5,-3\n30,0.25\n```\n",
        "sep=;\nfloor area;price\n1;1200.5\n2.5;-3\n30;0.25\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text, others=True) == CLEAN


def test_columns_not_asked_for_have_no_say(tmp_path):
    text = 'note,ids,price\n"two\nlines","1,5",1.234\n,,2.345\n'
    assert read(tmp_path, text, ["price"]) == {"price": [1.234, 2.345]}


def test_a_first_row_of_numbers_is_not_taken_for_names(tmp_path):
    assert read(tmp_path, "Title\nx,y\n1,2\n", []) == {"x": [1], "y": [2]}
    with pytest.raises(ValueError, match="no column names"):
        read(tmp_path, "1,2\n3,4\n", [])


def test_one_column_with_decimal_commas(tmp_path):
    assert read(tmp_path, "x\n1,5\n2\n", ["x"]) == {"x": [1.5, 2]}


@pytest.mark.parametrize("cell, point, comma", [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_an_ambiguous_mark_has_to_be_given(tmp_path, cell, point, comma):
    text = f"x;y\n1;5\n2;{cell}\n"
    with pytest.raises(ValueError, match=r"row 3, column 'y'.*--decimal"):
        read(tmp_path, text, ["x", "y"])
    assert read(tmp_path, text, ["y"], decimal=".")["y"] == [5, point]
    assert read(tmp_path, text, ["y"], decimal=",")["y"] == [5, comma]


@pytest.mark.parametrize(
    "content, message",
    [
        ("x,y\n1,2\n\n3\n", "row 4 has 1 cell"),
        ("x y z\n1 2 3\n4   6\n7 8 9\n", "row 3 has 2 cell"),
        ("x y\n1 2 3\n4 5 6\n", "row 2 has 3 cell.*--names"),
        ("k,y\na,2,3\nb,5,6\n", "row 2 has 3 cell"),
        ("Run time y z\n1 2 3\n4 5 6\n", "row 2 has 3 cell"),
        ("x,y\n1,2\n3,4,5\n", "row 3 has 3 cell.*'5' past the last"),
        ("x,y\n1,1e999\n", "row 2, column 'y' is infinite"),
        ("x,y\n1,2\n2,1_2\n", "row 3, column 'y' has '1_2'"),
        ("x,y\n1,2\n2,1O\n3,4\n", "row 3, column 'y' has '1O'"),
        ("k,y\na,ten\nb,1\nc,4\n", "row 2, column 'y' has 'ten'"),
        ("x,y\n1,ND\n2,ND\n3,ND\n4,2\n5,7\n", "row 2, column 'y' has 'ND'.*--missing"),
        ("x,y\n1,2\n2,#DIV/0!\n", "row 3, column 'y' has '#DIV/0!'"),
        ("x,y\n1,2\n2,10²\n", "row 3, column 'y' has '10²'"),
        ("x,y\n1,$2\n2,€3\n3,$4\n", "row 3, column 'y' has '€3'"),
        ("x,y\n1,2%\n2,3\n3,4%\n", "row 3, column 'y' has '3'"),
        ("x,y\n1,2 kg\n2,3 g\n3,4 kg\n", "row 3, column 'y' has '3 g'"),
        ("x,y\n01/02/2024,1\n03/02/2024,2\n", "row 2, column 'x'.*day or the month"),
        ("x,y\n2024-01-30,1\n2024-02-30,2\n", "row 3, column 'x'.*not a date"),
        ("x;y\n1;2,5\n3;4.5\n", "row 3, column 'y' has '4.5', but the decimal mark"),
        ("x,x,y\n1,2,3\n", "columns 1 and 2 are both called 'x'"),
        ("x,z\n1,2\n", "no column 'y'. Row 1 has 'x', 'z'"),
        ("x;z\n1,5;2,5\n", "no column 'y'. Row 1 has 'x', 'z'"),
        ("1,2\n3,4\n", "--names"),
        ('x,y\n1,2\n"3,4\n5,6\n', "row 3 is not CSV"),
        ("k,y\na,1\nb,2\nTotal,3\n", "row 4 says 'Total'"),
        ("x,y\n1,2\nx,y\n3,4\n", "row 3, column 'y' has 'y'"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        (b"PK\x03\x04 y", "Name it .xlsx"),
    ],
)
def test_what_cannot_be_read_is_named_in_one_line(tmp_path, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(tmp_path, content, ["y"], others=True)
    assert "\n" not in str(caught.value)


def test_workbooks(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book, path = openpyxl.Workbook(), tmp_path / "table.XLSX"
    book.active.append(["Notes on the price"])
    page = book.create_sheet("2020")
    for row in [
        ["Flats"],
        [],
        ["Floor area", "Price"],
        [1, 1200.5, "a note"],
        ["2.5", -3],
        [30, 0.25],
    ]:
        page.append(row)
    book.save(path)
    table = read_table(path, list(CLEAN))
    assert {name: list(x) for name, x in table.columns.items()} == CLEAN and table.skipped == [1]
    with pytest.raises(ValueError, match=r"row 4 .* 'a note'"):
        read_table(path, ["price"], others=True)

    page = book.create_sheet("2021")
    for row in [["price"], [1.234], ["2,5"]]:
        page.append(row)
    book.save(path)
    with pytest.raises(ValueError, match=r"'2020', '2021'.*--sheet"):
        read_table(path, ["price"])
    with pytest.raises(ValueError, match="row 3, column 'price' has '2,5'"):
        read_table(path, ["price"], sheet="2021")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="not a sound"):
        read_table(path, ["price"])


def test_workbook_dates_formulas_and_hidden_rows(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    for row in [["day", "x", "twice"], [datetime.date(2024, 1, 2), 1, "=2*B2"], [None, 2, 4]]:
        book.active.append(row)
    book.active.row_dimensions[3].hidden = True
    book.save(path)
    table = read_table(path, ["day", "x"])
    assert table.columns["day"].astype("M8[D]").tolist() == [datetime.date(2024, 1, 2), None]
    assert table.notes == ["Read row 3 too, though hidden in the sheet."]
    with pytest.raises(ValueError, match="row 2, column 'twice' is a formula with no stored"):
        read_table(path, ["twice"])


@pytest.mark.parametrize("stored", [False, True])
def test_a_zero_that_stands_for_a_formulas_result(tmp_path, stored):
    with pytest.importorskip("xlsxwriter").Workbook(tmp_path / "a.xlsx") as book:
        page = book.add_worksheet()
        page.write_column(0, 0, ["x", 0, 2])
        page.write(0, 1, "y")
        for row, value in [(1, 0), (2, 4)]:
            page.write_formula(row, 1, f"=2*A{row + 1}", None, value * stored)
    if stored:
        assert read_table(tmp_path / "a.xlsx").columns["y"].tolist() == [0, 4]
    else:
        with pytest.raises(ValueError, match="row 2, column 'y' is a formula"):
            read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "marker", ["", "NA", "?", "***", "n/a", "NaN", "-", "None", "-200.0", "nd"]
)
def test_markers_of_a_missing_value(tmp_path, marker):
    found = read(tmp_path, f"x,y\n{marker or 1},{marker}\n2,3.5\n", ["y"], missing=[-200, "nd"])
    np.testing.assert_array_equal(found["y"], [np.nan, 3.5])


def test_text_keeps_levels_that_only_look_missing(tmp_path):
    found = read(tmp_path, "k,on\nNone,TRUE\n - ,false\nNA,NA\nNa,true\nMild,true\n", ["k", "on"])
    assert pd.Series(found["k"]).fillna("gap").tolist() == ["None", "-", "gap", "Na", "Mild"]
    np.testing.assert_array_equal(found["on"], [1, 0, np.nan, 1, 1])


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-02 2024-01-31",
        "2024/1/2 2024/1/31",
        "2-Jan-2024 31-January-2024",
        "02.01.2024 31.01.2024",
        "1/2/2024 1/31/2024",
        "2024-01-02T01:00+01:00 2024-01-31T00:00Z",
    ],
)
def test_dates(tmp_path, text):
    found = read(tmp_path, "day,y\n" + "".join(f"{x},1\n" for x in text.split()), ["day"])
    assert found["day"] == [np.datetime64("2024-01-02"), np.datetime64("2024-01-31")]


@pytest.mark.parametrize(
    "text",
    [
        " 1  2\n 3  4\n",
        "# run 5\n1,2\n3,4\n",
        "a;b\n1;2\n3;4\n",
        "1,2,\n3,4,\n",
        "1;2;;\n3;4\n",
        "Run 1,,\n1,2,\n3,4,\n",
    ],
)
def test_names_for_a_file_with_no_header(tmp_path, text):
    (tmp_path / "a").write_text(text)
    columns = read_table(tmp_path / "a", names=["x", "y"]).columns
    assert (columns["x"].tolist(), columns["y"].tolist()) == ([1, 3], [2, 4])


@pytest.mark.parametrize("extra", ["", ",,\n", "Source: our own,,\n"])
def test_a_last_cell_that_is_empty(tmp_path, extra):
    assert read(tmp_path, "x,y,z\n1,2,3\n4,5,\n" + extra, ["x", "y"]) == {"x": [1, 4], "y": [2, 5]}
    with pytest.raises(ValueError, match="row 4 has 2 cell"):
        read(tmp_path, "x,y,z\n1,2,3\n4,5,\n6,7\n" + extra, ["x", "y"])


def test_years_as_names(tmp_path):
    assert read(tmp_path, "Sales\n2023,2024\n1,2\n", ["2024"]) == {"2024": [2]}


def test_labels_that_begin_like_comments(tmp_path):
    assert read(tmp_path, "order,y\n#1,5\n#2,6\n,7\n", ["y"]) == {"y": [5, 6, 7]}


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_huge_cell_in_a_column_that_is_not_used(tmp_path, quote):
    text = f"note,y\n{quote}{'word ' * 40_000}{quote},1\n\nb,2\n"
    assert read(tmp_path, text, ["y"]) == {"y": [1, 2]}


def test_one_odd_cell_far_down_a_long_file(tmp_path):
    rows = "0,1;0,00000000000000000012345\n" * 270_000
    (tmp_path / "a").write_text(f"x;y\n{rows}1.000,5;2\n")
    columns = read_table(tmp_path / "a").columns
    assert columns["x"][[0, -1]].tolist() == [0.1, 1000.5] and columns["y"][0] == 1.2345e-19


DATA = "a,1,13.1\nb,2,14.9\nc,4,17\n"


@pytest.mark.parametrize(
    "rows, message",
    [
        (DATA + "Yhteensä,7,45\n", "row 5 is the sum"),
        *(
            (DATA + f"{label},7,15.6\n", "row 5 says.*--rows")
            for label in ["Total US", "Total (4 states)", "All states", "Insgesamt", "Totaal"]
        ),
        ("Total US,7,15.6\n" + DATA, "row 2 says"),
        (DATA + "North total,7,15.6\nd,2,1\ne,9,3\n", "row 5 says"),
        (DATA + ",7,45\n", "row 5 is the sum"),
        ("a,1,13.1\nalle,7,45\nb,2,14.9\nc,4,17\n", "row 3 is the sum"),
        (DATA + "I,7,45\nd,2,1\ne,3,5\nII,5,6\n", "row 5 is the sum"),
        (DATA + "Subtotal,7,45\nd,2,1\n", "row 5 says 'Subtotal'"),
        (DATA + "North total,7,45\nd,2,1\n", "row 5 says 'North total'"),
        (DATA + "\nMean,2.33,15\nSD,1.53,1.95\n", "row 6 says 'Mean'"),
        (DATA + "SD,1.53,1.95\nd,2,1\ne,3,5\n", "row 5 says 'SD'"),
        (DATA + "Max,4,17\n", "row 5 says 'Max'"),
    ],
)
def test_summary_rows_anywhere(tmp_path, rows, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, "k,x,y\n" + rows, ["x", "y"])


@pytest.mark.parametrize(
    "rows",
    [
        "a,1,0\nb,0,1\nc,0,0\nd,1,1\n",
        "a,1,2\nb,2,4\nc,3,6\nd,4,8\ne,5,10\nf,9,18\ng,10,20\nh,11,22\n",
        DATA + "SD,3,9\nMax,4,2\nAverage,2,2\nAverage,1,1\nTotal Recall,1,9\n",
    ],
)
def test_rows_that_only_look_like_summaries_are_data(tmp_path, rows):
    assert len(read(tmp_path, "k,x,y\n" + rows, ["x", "y"])["x"]) == rows.count("\n")


def test_long_columns_of_dates_and_names_miss_no_odd_cell(tmp_path):
    days = np.datetime64("2000-01-01") + np.arange(3000)
    lines = ["id,day,price", *(f"C-{at},{day},${at}" for at, day in enumerate(days))]
    (path := tmp_path / "long.csv").write_text("\n".join(lines))
    columns = read_table(path).columns
    assert (columns["day"] == days).all() and (columns["price"] == np.arange(3000)).all()
    assert columns["id"][2999] == "C-2999"
    for odd in ("C-x,soon,$1", "C-x,2000-01-01,free", "Total,2000-01-01,$1"):
        path.write_text("\n".join([*lines[:1500], odd, *lines[1500:]]))
        with pytest.raises(ValueError, match="row 1501"):
            read_table(path)


def notes(tmp_path, text, names, **options):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    return " ".join(read_table(tmp_path / "a.csv", names, **options).notes)


def test_a_total_shows_in_a_column_that_is_not_used_and_under_any_label(tmp_path):
    with pytest.raises(ValueError, match="row 5 says 'All states'"):
        read(tmp_path, "k,x,y\n" + DATA + "All states,7,15.6\n", ["y"])
    assert "Row 5 is the sum" in notes(tmp_path, "k,x,y\n" + DATA + "World,7,15.6\n", ["x", "y"])
    assert not notes(tmp_path, "k,x,y\n" + DATA + "World,7,15.6\n", ["x", "y"], rows=":4")


@pytest.mark.parametrize("at", [0, 1, 3])
def test_a_row_that_begins_with_a_number_sign_is_never_lost_in_silence(tmp_path, at):
    def table(row, rows=("Petrol,2,7", "Kerosene,3,5", "Gas,4,2")):
        return "\n".join(["fuel,x,y", *rows[:at], row, *rows[at:]])

    assert read(tmp_path, table("#1 Diesel,1,9"), ["y"])["y"][at] == 9
    assert read(tmp_path, table('"#Diesel",1,9'), ["y"])["y"][at] == 9
    assert np.isnan(read(tmp_path, table("#1 Diesel,,"), ["y"])["y"][at])
    for row in ("#Diesel,1,9", "# of cars,1,9"):
        with pytest.raises(ValueError, match=f"row {at + 2} could be a comment or data"):
            read(tmp_path, table(row), ["y"])
    among_numbers = table("#1,1,9", ("2,2,7", "3,3,5", "4,4,2"))
    assert f"Skipped row {at + 2} as comments" in notes(tmp_path, among_numbers, ["y"])


def column(tmp_path, cells, **options):
    return read(tmp_path, "t;y\n" + "".join(f"{x};1\n" for x in cells), ["t"], **options)["t"]


@pytest.mark.parametrize("odd", ["today", "now", "2024", "5 Mar", "2024-03", "Mar 2024", "10:00"])
@pytest.mark.parametrize("full", ["2024-01-{}", "{} Jan 2024", "{}/01/2024"])
def test_a_part_of_a_date_among_whole_ones_is_refused(tmp_path, full, odd):
    with pytest.raises(ValueError, match=r"row 4, column 't'.*not a date or a time in full"):
        column(tmp_path, [full.format(13), full.format(14), odd, full.format(15)])


@pytest.mark.parametrize(
    "cells, date_format, first",
    [
        ([f"{year}-{year - 1999:02}" for year in range(2005, 2011)], "%Y-%m", "2005-06-01"),
        (["01-Jan-24", "02-Feb-24"], "%d-%b-%y", "2024-01-01"),
        (["Jan-24", "Feb-24"], "%b-%y", "2024-01-01"),
        (["01/02/24", "03/02/24"], "%d/%m/%y", "2024-02-01"),
        (["01/02/2024 10:00", "03/02/2024 11:00"], "%m/%d/%Y %H:%M", "2024-01-02T10:00"),
        (["10:30", "11:45"], "%M:%S", 630),
        (["9:24:04 AM", "1:00:00 PM"], "%I:%M:%S %p", 33_844),
    ],
)
def test_a_date_with_two_meanings_needs_a_format(tmp_path, cells, date_format, first):
    with pytest.raises(ValueError, match=r"row 2, column 't'.*--date-format or --categories"):
        column(tmp_path, cells)
    expected = np.datetime64(first) if isinstance(first, str) else np.timedelta64(first, "s")
    assert column(tmp_path, cells, date_format=date_format)[0] == expected
    assert column(tmp_path, cells, categories=["t"]) == cells


@pytest.mark.parametrize(
    "cells, expected, options",
    [
        (["30/01/2024 10:00", "01/02/2024"], ["2024-01-30T10:00", "2024-02-01"], {}),
        (
            ["5/21/2017 9:24:04 AM", "6/1/2017 12:30 PM"],
            ["2017-05-21T09:24:04", "2017-06-01T12:30"],
            {},
        ),
        (["30.01.2024 23:59:58.5"], ["2024-01-30T23:59:58.5"], {}),
        (["3 Sept 2024 1:05 PM", "May 2, 2024"], ["2024-09-03T13:05", "2024-05-02"], {}),
        (["2024-01-02 10:00 PM", "2024-01-03"], ["2024-01-02T22:00", "2024-01-03"], {}),
        (["240131", "050201"], ["2024-01-31", "2005-02-01"], {"date_format": "%y%m%d"}),
        (["01022024", "13022024"], ["2024-02-01", "2024-02-13"], {"date_format": "%d%m%Y"}),
        (["01.2020", "10.2020"], ["2020-01", "2020-10"], {"date_format": "%m.%Y"}),
        (["202401311030"], ["2024-01-31T10:30"], {"date_format": "%Y%m%d%H%M"}),
        (["2005-06", "2005-07"], ["2005-06", "2005-07"], {}),
        (["Jan 2024", "February 2024"], ["2024-01", "2024-02"], {}),
        (
            ["20240131", "", "20240201"],
            ["2024-01-31", "NaT", "2024-02-01"],
            {"date_format": "%Y%m%d"},
        ),
    ],
)
def test_dates_with_times_and_months(tmp_path, cells, expected, options):
    np.testing.assert_array_equal(column(tmp_path, cells, **options), np.array(expected, "M8[us]"))


def test_a_format_of_digits_spares_numbers_and_guesses_no_lost_zero(tmp_path):
    text = "t,y\n13022024,1012024\n14022024,3.5\n"
    assert read(tmp_path, text, ["t", "y"], date_format="%d%m%Y")["y"] == [1012024, 3.5]
    with pytest.raises(ValueError, match="row 4, column 't' has '1022024'"):
        read(tmp_path, text + "1022024,4\n", ["t"], date_format="%d%m%Y")


def test_words_and_ratios_that_only_begin_like_dates_are_levels(tmp_path):
    for cells in (
        ["Marker 1", "Decoy 2"],
        ["Chamber 1", "Chamber 2"],
        ["May", "June"],
        ["1:100", "1:200"],
        ["2005/06", "2006/07"],
    ):
        assert column(tmp_path, cells) == cells


def test_times_are_durations_in_text_and_in_a_workbook(tmp_path):
    minutes = [np.timedelta64(x, "m") for x in (10, 26 * 60)]
    assert column(tmp_path, ["00:10:00", "26:00:00"]) == minutes
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["t"], [datetime.time(0, 10)], [datetime.timedelta(hours=26)]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert list(table.columns["t"]) == minutes and "in days" in table.notes[0]


@pytest.mark.parametrize("closer", [">>>>>End Processed Data<<<<<", "END", "[end] of it"])
def test_a_closing_line_below_a_table_with_no_header(tmp_path, closer):
    text = f"Spectrum\nUser: lab\nBegin\n178,23\t401,5\n178,61\t-17,25\n{closer}\n"
    (tmp_path / "a").write_text(text)
    table = read_table(tmp_path / "a", names=["nm", "y"])
    assert table.columns["y"].tolist() == [401.5, -17.25] and "row 6 below" in table.notes[1]


@pytest.mark.parametrize("length, separator", [(3, "\t"), (300, "\t"), (300, ",")])
def test_a_second_table_and_a_range_of_rows(tmp_path, length, separator):
    first = "".join(f"\t{x}\t{x}.5\n" for x in range(length))
    second = "".join(f"\t{x}\t{x * x}\t7\n" for x in range(6))
    text = f"RUN\tTABLE\n\tPt\tV\n{first}NEXT\tTABLE\t1\t2\t3\n\tPt\tZ\tW\n\t#\tohm\ts\n{second}"
    end, text = length + 2, text.replace("\t", separator)
    assert read(tmp_path, text, ["Z"])["Z"] == [0, 1, 4, 9, 16, 25]
    assert read(tmp_path, text, ["Pt"], rows=f"{end + 2}:")["Pt"] == [0, 1, 2, 3, 4, 5]
    assert read(tmp_path, text, ["Z"], rows=(end + 5, end + 7))["Z"] == [1, 4, 9]
    assert read(tmp_path, text, ["V"], rows=(4, 5))["V"] == [1.5, 2.5]
    with pytest.raises(ValueError, match=f"--rows :{end}"):
        read(tmp_path, text, ["V"])
    assert len(read(tmp_path, text, ["V"], rows=(None, end))["V"]) == length


@pytest.mark.parametrize("rows", ["5", "a:b", "3:2", "9:", ":1", "-2:"])
def test_a_range_with_no_rows_is_refused(tmp_path, rows):
    with pytest.raises(ValueError, match="rows"):
        read(tmp_path, "x,y\n1,2\n3,4\n", ["y"], rows=rows)


def test_a_range_of_a_workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["x", "y"], [1, 2], [3, 4], [5, 6], ["Total", 12]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx", rows="3:4").columns["y"].tolist() == [4, 6]

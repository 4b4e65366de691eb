import pytest

from minigraph.models import read_table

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
        ("x,y\n1,2\n\n3,\n", "row 4, column 'y' is empty"),
        ("x,y\n1,2\n3\n", "row 3, column 'y' is empty"),
        ("x,y\n1,2\nn/a,4\n", "row 3, column 'x' has 'n/a'.*--features"),
        ("x,y\n1,NaN\n", "row 2, column 'y' has 'NaN'"),
        ("x,y\n1,1e999\n", "row 2, column 'y' has '1e999'"),
        ("x,y\n1,1_2\n", "row 2, column 'y' has '1_2'"),
        ("x,y\nm,kg\n1,2\n", "row 2, column 'y' has 'kg'"),
        ("x;y\n1;2,5\n3;4.5\n", "row 3, column 'y' has '4.5', but the decimal mark"),
        ("x,y\n1,2\n3,4,5\n", "row 3 has '5' past column 2"),
        ("x,y,\n1,2,\n3,4,5,\n", "row 3 has '5' past column 2"),
        (",x,y\n0,1,2\n", "row 2, column 1 has a value, but the column has no name"),
        ("x,x,y\n1,2,3\n", "columns 1 and 2 are both called 'x'"),
        ("x,z\n1,2\n", "no column 'y'. Row 1 has 'x', 'z'"),
        ("x;z\n1,5;2,5\n", "no column 'y'. Row 1 has 'x', 'z'"),
        ("1,2\n3,4\n", "row of column names"),
        ('x,y\n1,2\n"3,4\n5,6\n', "row 3 is not CSV"),
        ("k,y\na,1\nb,2\nTotal,3\n", "row 4, column 1 says 'Total'"),
        ("x,y\n1,2\nx,y\n3,4\n", "row 3, column 'y' has 'y'"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        ("x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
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
    with pytest.raises(ValueError, match="row 4 has 'a note'"):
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


@pytest.mark.parametrize("label", ["Summe", ""])
def test_a_row_of_totals_in_any_language(tmp_path, label):
    file = tmp_path / "table.csv"
    file.write_text(f"Name;x;y\na;1;12\nb;2;14,1\nc;3;15,9\n{label};6;42\n")
    with pytest.raises(ValueError, match="row 5 is the sum"):
        read_table(file, ["x", "y"])


def test_flags_that_add_up_by_chance_are_data(tmp_path):
    file = tmp_path / "table.csv"
    file.write_text("a,b\n1,0\n0,1\n0,0\n1,1\n")
    assert read_table(file).columns["a"].tolist() == [1, 0, 0, 1]


def test_a_column_that_is_all_currency(tmp_path):
    file = tmp_path / "table.csv"
    file.write_text("x,y\n1,5 EUR\n2,6 EUR\n3,8 EUR\n")
    with pytest.raises(ValueError, match=r"row 2, column 'y'.*in every row.*currency"):
        read_table(file, ["x", "y"])

"""Random tables in random dress come back whole, and random damage never escapes as a raw error."""

import csv
import io
import random

import numpy as np
import pytest

from minigraph.models import read_table
from minigraph.models.tables.text import TableError

pytest.importorskip("pandas")

LABELS = ["red", "dark, blue", 'a "5" b', "two\nlines", "é;|", "x\ty"]


def dressed(generator):
    """A file's bytes, and the numbers in its columns x and y."""
    pick, count = generator.choice, generator.randint(3, 12)
    columns = {
        name: [pick([np.nan, *[generator.gauss(0, 1e3)] * 9]) for _ in range(count)]
        for name in "xy"
    }
    columns["x"][0], columns["y"][0] = 0.5, -1.25
    separator, mark, gap = pick(",;\t|"), pick(".,"), pick(["", "NA", "?"])
    cells = {
        k: [gap if x != x else repr(x).replace(".", mark) for x in v] for k, v in columns.items()
    }
    cells["label"] = generator.choices(LABELS, k=count)
    order, text = generator.sample(list(cells), 3), io.StringIO()
    quoting, end = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), pick(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    text.write(pick(["", "Results of 2024" + end, "# x and y" + end]))
    trailing = pick([[], [""]])
    writer.writerow(order + trailing)
    for row in zip(*map(cells.get, order)):
        writer.writerow([*row, *trailing])
        text.write(pick([""] * 12 + [end, separator * 2 + end, "# checked" + end]))
    return text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), columns


def test_random_tables_come_back_whole(tmp_path):
    for seed in range(150):
        content, columns = dressed(random.Random(seed))
        (tmp_path / "a.csv").write_bytes(content)
        table = read_table(tmp_path / "a.csv", ["x", "y"], others=True)
        assert set(table.columns["label"]) <= {" ".join(x.split()) for x in LABELS}, seed
        for name in "xy":
            np.testing.assert_array_equal(table.columns[name], columns[name], str(seed))


def test_damaged_tables_are_read_or_refused_in_one_line(tmp_path):
    refused = 0
    for seed in range(300):
        generator = random.Random(seed)
        content = bytearray(dressed(generator)[0])
        for _ in range(generator.randint(1, 6)):
            at = generator.randrange(len(content) + 1)
            junk = generator.choices(b'",;\t\n\r #.-e%$0\0\xff', k=generator.randint(0, 3))
            content[at : at + generator.choice([0, 1, 5, 300])] = junk
        (tmp_path / "a.csv").write_bytes(content)
        try:
            options = generator.choice([{"columns": ["x", "y"]}, {}, {"names": ["a", "b", "c"]}])
            columns = read_table(tmp_path / "a.csv", **options).columns
            assert all(len(column) == len(columns.rows) for column in columns.values()), seed
        except TableError as error:
            assert "\n" not in str(error), seed
            refused += 1
    assert 50 < refused < 290

"""What `fit` and `predict` share: the table, and how to read it."""

import argparse

from ..fitting.inputs import Array, listed
from ..tables.reading import read_table
from . import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a CSV, TSV or xlsx file with a row of column names")
    add("--decimal", choices=".,", metavar="MARK", help="'.' or ',', where the file is unclear")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, where several would do")
    add("--json", action="store_true", help="print JSON")


def columns(
    options: argparse.Namespace, names: list[str], others: bool = False
) -> dict[str, Array]:
    table = read_table(
        options.file, names, others=others, decimal=options.decimal, sheet=options.sheet
    )
    if table.skipped:
        tell(f"note: skipped what is above the column names: row {listed(table.skipped)}")
    return table.columns

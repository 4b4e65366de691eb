"""What `fit` and `predict` share: the table, and how to read it."""

import argparse
from collections.abc import Sequence
from typing import Any

from ..fitting import formula
from ..tables.reading import TableFile
from . import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, plain text or xlsx table")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--sigma", type=_number_or_text, metavar="EXPR", help="each row's known error")
    add("--weights", type=_number_or_text, metavar="EXPR", help="relative ones, such as 1/x^2")
    add = parser.add_argument_group("reading the table").add_argument
    add("--names", nargs="+", metavar="NAME", help="the columns, for a file with no header")
    several: Any = {"nargs": "+", "action": "extend", "default": []}
    add("--missing", **several, metavar="MARK", help="marks a missing value, as NA and ? do")
    add("--decimal", choices=".,", metavar="MARK", help="'.' or ',', where the file is unclear")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, where several would do")
    add("--rows", default=":", metavar="A:B", help="the first and last rows; either may be empty")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%y, where the file is unclear")


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def columns_for(specs: Sequence[str], file: TableFile) -> list[str]:
    """The columns that these names and expressions need, spelt as they were typed."""
    formula.refuse_pi(specs, file.bare_names)
    return [x for s in specs for x in ([s] if file.places_of(s) else formula.operands(s))]


def open_table(options: argparse.Namespace, hints: Sequence[str]) -> TableFile:
    names = options.names or []
    if len(names) == 1:
        names = [name.strip() for name in names[0].split(",")]
    others = options.missing, options.decimal, options.rows, options.date_format
    return TableFile(options.file, hints, options.sheet, names, *others)


def note(*notes: str) -> None:
    for text in notes:
        tell(f"note: {text}")

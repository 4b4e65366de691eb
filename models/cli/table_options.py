"""What `fit` and `predict` share: the table, and how to read it."""

import argparse
from collections.abc import Sequence
from typing import Any

from ..tables.reading import TableFile
from . import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, plain text or xlsx table")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add = parser.add_argument_group("reading the table").add_argument
    add("--names", nargs="+", metavar="NAME", help="the columns, for a file with no header")
    several: Any = {"nargs": "+", "action": "extend", "default": []}
    add("--missing", **several, metavar="MARK", help="marks a missing value, as NA and ? do")
    add("--decimal", choices=".,", metavar="MARK", help="'.' or ',', where the file is unclear")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, where several would do")


def open_table(options: argparse.Namespace, hints: Sequence[str]) -> TableFile:
    names = options.names
    if names and len(names) == 1:
        names = [name.strip() for name in names[0].split(",")]
    return TableFile(options.file, hints, options.sheet, names, options.missing, options.decimal)


def note(*notes: str) -> None:
    for text in notes:
        tell(f"note: {text}")

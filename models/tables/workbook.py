"""From an .xlsx workbook to rows of cells, as text that a CSV of it would hold."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

from minigraph.support.extras import require

from .text import Row, TableError

NO_RESULT = "=a formula with no stored result"
# The number 1.234 becomes the text 1.2340, so that its point is never taken to group thousands.
PADDED = re.compile(r"^(-?\d+\.\d{3})0$")
WORKBOOKS = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 2**31


class Workbook:
    def __init__(self, path: str) -> None:
        self._load = require("openpyxl", "Reading an .xlsx file").load_workbook
        with open(path, "rb") as file:
            self._content = file.read()
        with _reading(), zipfile.ZipFile(io.BytesIO(self._content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise TableError("it unpacks to more than the limit of 2 GiB. Save it as CSV.")
            # A library that cannot calculate sets this, and may store 0 for every formula.
            settings = archive.read("xl/workbook.xml")
            self._uncalculated = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))
            self._pages = {page.title: page for page in self._open(data_only=True).worksheets}
        self.titles = list(self._pages)

    def _open(self, data_only: bool) -> Any:
        return self._load(io.BytesIO(self._content), read_only=True, data_only=data_only)

    def _xml(self, title: str) -> bytes:
        # When it streams a sheet, openpyxl has no public way to tell which rows are hidden.
        with _reading(), self._pages[title]._get_source() as source:
            return bytes(source.read())

    def hidden_rows(self, title: str) -> list[int]:
        tags = re.findall(rb'<(?:\w+:)?row [^>]*\bhidden="(?:1|true)"[^>]*>', self._xml(title))
        return [int(number) for tag in tags for number in re.findall(rb' r="(\d+)"', tag)]

    def rows(self, title: str) -> Iterator[Row]:
        """A formula that was never calculated reads as NO_RESULT."""
        xml = self._xml(title)
        results = re.findall(rb"<(?:\w+:)?f[ >/][^<]*(?:</[^>]*f>)?(?:<[^>]*v>([^<]*))?", xml)
        stored = set(results) - {b""}
        zeros_are_stand_ins = self._uncalculated and stored == {b"0"}
        formulas: Any = repeat(())
        if zeros_are_stand_ins or b"" in results:
            with _reading():
                formulas = _cells(self._open(data_only=False)[title])
        for number, (cells, sources) in enumerate(zip(_cells(self._pages[title]), formulas), 1):
            texts = [_text(cell.value) for cell in cells]
            for at, (cell, source) in enumerate(zip(cells, sources)):
                # A formula whose result is empty text is stored with the type "str".
                lacking = cell.value is None and cell.data_type != "str"
                if source.data_type == "f" and (lacking or zeros_are_stand_ins):
                    texts[at] = NO_RESULT
            while texts and not texts[-1].strip():
                texts.pop()
            yield Row(number, texts)


def _cells(page: Any) -> Iterator[Any]:
    # Some programs record a wrong size, and openpyxl would stop there.
    page.reset_dimensions()
    with _reading():
        yield from page.iter_rows()


@contextmanager
def _reading() -> Iterator[None]:
    """On a damaged file, openpyxl raises errors of many types."""
    try:
        yield
    except (TableError, MemoryError):
        raise
    except Exception as error:
        raise TableError(f"this is not a sound .xlsx file ({error}). Save it again.") from None


def _text(value: Any) -> str:
    text = "" if value is None else str(value)
    return text + "0" if isinstance(value, float) and PADDED.fullmatch(text + "0") else text

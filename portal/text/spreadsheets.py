"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

# A spreadsheet would run what starts like a formula, and change digits that it takes for a number.
_NOT_LEFT_ALONE = re.compile(r"\s*[-+=@]|(0\d+|\d{12,}|\d+[eE]\d+)$")


def write_csv(rows: Iterable[Iterable[object]]) -> str:
    output = io.StringIO()
    csv.writer(output).writerows([_as_text(cell) for cell in row] for row in rows)
    return output.getvalue()


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _NOT_LEFT_ALONE.match(cell) else cell

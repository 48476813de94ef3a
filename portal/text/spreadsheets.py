"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable


def write_csv(rows: Iterable[Iterable[object]]) -> str:
    output = io.StringIO()
    csv.writer(output).writerows([_as_text(cell) for cell in row] for row in rows)
    return output.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

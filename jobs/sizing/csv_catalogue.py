"""A catalogue as CSV, read as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from jobdeck.errors import InputError, Problem
from jobs.sizing.catalogue import Catalogue, InstanceType
from portal.text.accelerators import canonical
from portal.text.names import check_label_value
from portal.text.pairs import parse_pairs
from portal.text.quantities import GIB, cpu_quantity, parse_memory
from quotas.engine import resources

SHIPPED_DIR = Path(__file__).parent / "catalogues"
MAX_TYPES = 5000
MOST_PROBLEMS = 20

# Each column's heading as written, then what else people call it.
_HEADINGS = {
    "name": ["name", "instance type", "instance", "type", "machine type", "api name"],
    "cpu": ["cpu", "cpus", "vcpu", "vcpus", "cores"],
    "memory": ["memory_gib", "memory", "ram", "ram gib"],
    "gpu": ["gpu", "gpus", "gpu count"],
    "accelerator": ["accelerator", "gpu type", "gpu model", "accelerator type"],
    "scratch": ["scratch_gib", "scratch", "disk", "disk gib"],
    "architecture": ["architecture", "arch"],
    "price": ["price", "on demand", "on demand price", "price per hour"],
    "spot_price": ["spot_price", "spot"],
    "extended": ["extended"],
    "market": ["market"],
    "automatic": ["automatic"],
}
_NOTHING = ("", "-", "n/a", "na", "unknown", "none")
_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "x86": "x86_64", "arm64": "arm64", "aarch64": "arm64"}
_MARKETS = {"on_demand": "on_demand", "on-demand": "on_demand", "spot": "spot"}
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}


def _plain(heading: str) -> str:
    return re.sub(r"[^a-z]", "", heading.lower())


_COLUMNS = {_plain(heading): column for column, headings in _HEADINGS.items() for heading in headings}


def read_csv(text: str) -> tuple[list[InstanceType], list[str]]:
    """The types, and warnings."""
    headings, rows = _table(text)
    columns = [_COLUMNS.get(_plain(heading)) for heading in headings]
    if twice := next((column for column in columns if column and columns.count(column) > 1), None):
        raise InputError(f"Two columns both give the {twice}.")
    if len(rows) > MAX_TYPES:
        raise InputError(f"A catalogue has at most {MAX_TYPES:,} instance types.")
    cells = _Cells([cell for _, row in rows for cell in row])
    types: dict[str, InstanceType] = {}
    problems: list[Problem] = []
    for line, row in rows:
        values: dict[str, Any] = {}
        known_problems = len(problems)
        for column, cell in zip(columns, row, strict=False):
            try:
                if column and cell.lower() not in _NOTHING:
                    values[column] = cells.readers[column](cell)
            except ValueError as error:
                problems.append(Problem(str(error), _HEADINGS[column or ""][0], line))
        if any(row[len(columns) :]):
            problems.append(Problem("The row has more cells than the heading. Is there a stray comma?", line=line))
        if len(problems) > known_problems:
            continue
        if missing := [column for column in ("name", "cpu", "memory") if not values.get(column)]:
            problems.append(Problem(f"The row has no {' or '.join(missing)}.", line=line))
        elif values["name"].lower() in ("total", "sum"):
            problems.append(Problem("This looks like a row of totals. Delete it.", line=line))
        elif values["name"].lower() in types:
            problems.append(Problem(f"{values['name']} is listed twice.", line=line))
        else:
            types[values["name"].lower()] = InstanceType(**values)
    if problems or not types:
        raise InputError.of(*problems[:MOST_PROBLEMS] or [Problem("There are no rows under the heading.")])
    unread = [heading for heading, column in zip(headings, columns, strict=True) if heading and not column]
    return list(types.values()), [f"The column “{heading}” is not used." for heading in unread]


def _table(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The heading is the first row, under any separator, that names the three needed columns."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"This is not CSV: {error}.", line=reader.line_num) from None
        for position, (_, row) in enumerate(rows):
            if {"name", "cpu", "memory"} <= {_COLUMNS.get(_plain(cell)) for cell in row}:
                body = rows[position + 1 :]
                return row, [
                    (line, each) for line, each in body if any(each) and each != row and not each[0].startswith("#")
                ]
    raise InputError("No row has the headings name, cpu and memory_gib.")


class _Cells:
    def __init__(self, every_cell: list[str]) -> None:
        # 0,526 can only be a decimal comma, and settles what 1,204 means in the same file.
        self._comma_is_decimal = any(re.fullmatch(r"\W?(0,\d+|\d+,(\d{1,2}|\d{4,})) ?\W?", cell) for cell in every_cell)
        self._point_is_decimal = any(
            re.fullmatch(r"\W?(0\.\d+|\d+\.(\d{1,2}|\d{4,})) ?\W?", cell) for cell in every_cell
        )
        self.readers: dict[str, Callable[[str], Any]] = {
            "name": check_label_value,
            "cpu": lambda cell: int(self._number(cell) * 1000),
            "memory": self._size,
            "gpu": self._count,
            "accelerator": lambda cell: check_label_value(canonical(cell)),
            "scratch": self._size,
            "architecture": lambda cell: _one_of(_ARCHITECTURES, cell),
            "price": self._number,
            "spot_price": self._number,
            "extended": lambda cell: resources.parse_all(parse_pairs("\n".join(cell.split()))),
            "market": lambda cell: _one_of(_MARKETS, cell),
            "automatic": lambda cell: _one_of(_ANSWERS, cell),
        }

    def _number(self, cell: str) -> Decimal:
        digits = re.sub(r"[\s$€£']", "", cell)
        if self._comma_is_decimal and not self._point_is_decimal:
            digits = re.sub(r"\.(?=\d{3}(\D|$))", "", digits).replace(",", ".")
        elif self._point_is_decimal and not self._comma_is_decimal:
            digits = re.sub(r",(?=\d{3}(\D|$))", "", digits)
        elif "," in digits:
            raise ValueError(f"It is unclear whether the comma in “{cell}” marks decimals or thousands. Use a point.")
        if not re.fullmatch(r"([0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][-+]?0?[0-9])?", digits):
            raise ValueError(f"“{cell}” is not a number of zero or more.")
        return Decimal(digits)

    def _count(self, cell: str) -> int:
        if self._number(cell) % 1:
            raise ValueError(f"“{cell}” is not a whole number.")
        return int(self._number(cell))

    def _size(self, cell: str) -> int:
        if exact := re.fullmatch(r"([0-9]{1,18}) bytes", cell):
            return int(exact[1])
        number, unit = re.split(r"(?=[A-DF-Za-df-z]|$)", cell, maxsplit=1)
        return parse_memory(f"{self._number(number if re.search('[0-9]', number) else cell):f}{unit or 'Gi'}")


def _one_of(options: dict[str, Any], cell: str) -> Any:
    if cell.lower() not in options:
        raise ValueError(f"“{cell}” is not one of: {', '.join(options)}.")
    return options[cell.lower()]


def write_csv(types: Iterable[InstanceType]) -> str:
    def size(amount: int) -> str:
        gibibytes = f"{round(amount / GIB, 2):g}"
        if gibibytes != "0" and parse_memory(f"{gibibytes}Gi") == amount:
            return gibibytes
        return f"{amount} bytes" if amount else ""

    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(headings[0] for headings in _HEADINGS.values())
    for each in types:
        prices = ["" if price is None else f"{price.normalize():f}" for price in (each.price, each.spot_price)]
        extended = " ".join(f"{name}={count}" for name, count in each.extended.items())
        shape = [cpu_quantity(each.cpu), size(each.memory), each.gpu or "", each.accelerator, size(each.scratch)]
        writer.writerow(
            [each.name, *shape, each.architecture, *prices, extended, each.market, "" if each.automatic else "no"]
        )
    return output.getvalue()


@lru_cache(maxsize=32)
def catalogue_from(text: str) -> Catalogue:
    return Catalogue(read_csv(text)[0])


@lru_cache
def shipped(*clouds: str) -> Catalogue:
    """Both clouds, unless some are named."""
    texts = ((SHIPPED_DIR / f"{cloud}.csv").read_text("utf-8") for cloud in clouds or ("aws", "gcp"))
    return Catalogue(each for text in texts for each in catalogue_from(text))

"""Several values for a parameter, which make a job for each. Several such parameters make one for each combination."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from jobdeck.errors import InputError

MAX_JOBS = 10_000
MAX_NAMES = 100
MAX_RANGE_TEXT = 1000  # around a range, since it is repeated for each number
_TOO_MANY = f"One request makes at most {MAX_JOBS:,} jobs"
_ITEM = re.compile(r'\s*+(?:"((?:[^"]|"")*+)"\s*+|(?!")([^,\n]*+))(?:,|\Z)')
_NUMBER = r"-?(?:\d{1,15}(?:\.\d{1,15})?|\.\d{1,15})(?:e[-+]?\d{1,2})?"
_RANGE = re.compile(rf"({_NUMBER}) *\.\.(?!\.) *({_NUMBER})(?: +by +(x?)({_NUMBER}))?", re.ASCII | re.IGNORECASE)
# Within other text, a range stands in braces, or as a word of its own after an option or an equals sign.
_WITHIN_TEXT = re.compile(
    rf"\{{(?P<braced>{_RANGE.pattern})\}}|(?<=[ =])(?P<bare>{_RANGE.pattern})(?= +-| +[\w.]+=|\Z)", _RANGE.flags
)
# Several values or a range, written in some other way.
_ALMOST = re.compile(
    rf"\d *+(?:\.\.|…)[.=<]*+ *+-?\d|^[a-z]\.\.[a-z]\Z"
    rf"|^\d+\.\.\Z|^{_NUMBER}(?:(?: *+[;|] *+| ++| to ){_NUMBER}){{1,999}}\Z|^range\(",
    _RANGE.flags,
)
# As all of a sweep's values: a range like 1-5, or a list like `--lr 0.1, 0.2` whose later values lack the option.
_MISREAD = re.compile(rf"\d{{1,6}}(?:-|:)\d{{1,6}}|(?:-[-\w]++[ =]|\w++=){_NUMBER}(?: *+, *+{_NUMBER})++", _RANGE.flags)
_HOW = "Write a list like a, b, c and a range like 1..10, 0..1 by 0.25 or 1e-5..1e-2 by x10."

Sweep = Mapping[str, str | Sequence[str]]  # text is still to be split


def parse(text: str) -> list[str]:
    """`a, b, "c, d"`, `1..10` or `--seed 1..10`. A range includes both ends, and a value in quotes is never one."""
    values: list[str] = []
    text, position = text.strip(), 0
    if _MISREAD.fullmatch(text):
        raise _unclear(text)
    while position < len(text):
        if not (item := _ITEM.match(text, position)):
            raise ValueError("Separate the values by commas, and put one that holds a comma in double quotes.")
        values += [item[1].replace('""', '"')] if item[1] is not None else _expanded(item[2].strip())
        position = item.end()
        if len(values) > MAX_JOBS:
            raise ValueError(f"{_TOO_MANY}.")
    return values


def write(values: Sequence[str]) -> str:
    """Text that `parse` makes just these values of."""
    whole = [int(each) for each in values if re.fullmatch("0|[1-9][0-9]{0,8}", each)]
    if len(values) > 3 and whole and whole == list(range(whole[0], whole[0] + len(values))):
        return f"{whole[0]}..{whole[-1]}"
    plain = re.compile(rf"{_NUMBER}|[A-Za-z][-\w/]*", re.ASCII)
    return ", ".join(each if plain.fullmatch(each) else '"{}"'.format(each.replace('"', '""')) for each in values)


def _expanded(item: str) -> list[str]:
    before, written, after = "", item, ""
    if len(item) <= MAX_RANGE_TEXT and not _RANGE.fullmatch(item) and (inner := _WITHIN_TEXT.search(item)):
        before, written, after = item[: inner.start()], inner["braced"] or inner["bare"], item[inner.end() :]
    if (match := _RANGE.fullmatch(written)) and not _ALMOST.search(f"{before}x{after}"):
        return [before + number + after for number in itertools.islice(_numbers(match), MAX_JOBS + 1)]
    # A bracket that opens or closes alone belongs to a list such as [a, b], which the commas have cut up.
    if _ALMOST.search(item) or sum(map(item.count, "[({")) != sum(map(item.count, "])}")):
        raise _unclear(item)
    return [item] if item else []


def _unclear(text: str) -> ValueError:
    return ValueError(f"“{text[:60]}” is unclear. {_HOW} If it is one value, put it in double quotes.")


def _numbers(match: re.Match[str]) -> Iterator[str]:
    number, last, step, multiplies = Decimal(match[1]), Decimal(match[2]), Decimal(match[4] or 1), bool(match[3])
    moves_on = (number > 0 and step > 1) if multiplies else step > 0
    if not moves_on or last < number or not (match[4] or re.fullmatch(r"[-\d]+", match[1] + match[2])):
        raise ValueError(f"“{match[0]}” is not a range. {_HOW}")
    width = len(match[1]) if re.fullmatch(r"0\d+", match[1]) else 1  # 001..100
    number = number.normalize() if multiplies else number + 0 * step  # with as many decimals as the later ones
    while number <= last:
        yield f"{number:0{width}f}"
        number = (number * step).normalize() if multiplies else number + step


def as_texts(sweep: Sweep) -> dict[str, str]:
    return {name: given if isinstance(given, str) else write(given) for name, given in sweep.items()}


def axes(sweep: Sweep) -> dict[str, list[str]]:
    if len(sweep) > MAX_NAMES:
        raise InputError(f"A sweep varies at most {MAX_NAMES} names.", "sweep")
    found, size = {}, 1
    for name, given in sweep.items():
        try:
            found[name] = parse(given) if isinstance(given, str) else list(given)
        except ValueError as error:
            raise InputError(f"{name}: {error}", "sweep") from None
        if not found[name]:
            raise InputError(f"Give {name} at least one value.", "sweep")
        if (size := size * len(found[name])) > MAX_JOBS:
            or_more = " or more" * (len(found) < len(sweep))
            raise InputError(f"{_TOO_MANY}, and this sweep has {size:,}{or_more}.", "sweep")
    return found


def combinations(sweep: Sweep) -> list[dict[str, str]]:
    """One, and empty, without a sweep."""
    found = axes(sweep)
    return [dict(zip(found, values, strict=True)) for values in itertools.product(*found.values())]

"""NAME=value lists, one pair a line, as typed into a form."""

from collections.abc import Mapping

MOST_ERRORS = 10


def parse_pairs(text: str) -> dict[str, str]:
    pairs, errors = read_pairs(text)
    if errors:
        raise ValueError(" ".join(errors[:MOST_ERRORS]))
    return pairs


def read_pairs(text: str) -> tuple[dict[str, str], list[str]]:
    """The good lines, and what is wrong with the others."""
    pairs, errors = dict[str, str](), []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, equals, value = line.removesuffix("\r").partition("=")
        name = name.strip()
        if not equals or not name:
            errors.append(f"Line {number} is not of the form NAME=value.")
        elif name in pairs:
            errors.append(f"Line {number} sets {name} a second time.")
        else:
            pairs[name] = value
    return pairs, errors


def write_pairs(pairs: Mapping[str, str]) -> str:
    return "\n".join(f"{name}={value}" for name, value in pairs.items())

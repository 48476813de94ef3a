"""NAME=value lists, one pair a line, as typed into a form."""

from collections.abc import Mapping


def parse_pairs(text: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, equals, value = line.removesuffix("\r").partition("=")
        name = name.strip()
        if not equals or not name:
            raise ValueError(f"Line {number} is not of the form NAME=value.")
        if name in pairs:
            raise ValueError(f"Line {number} sets {name} a second time.")
        pairs[name] = value
    return pairs


def write_pairs(pairs: Mapping[str, str]) -> str:
    return "\n".join(f"{name}={value}" for name, value in pairs.items())

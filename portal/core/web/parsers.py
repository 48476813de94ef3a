"""Python recurses through nested data wherever it reads, checks or prints it, so the depth is bounded at the door."""

from typing import Any

from rest_framework import parsers
from rest_framework.exceptions import ParseError

MAX_DEPTH = 100


class JSONParser(parsers.JSONParser):
    def parse(self, *arguments: Any, **options: Any) -> Any:
        too_deep = ParseError(f"The JSON is nested more than {MAX_DEPTH} levels deep.")
        try:
            data = super().parse(*arguments, **options)
        except RecursionError:
            raise too_deep from None
        level: list[Any] = [data]
        for _ in range(MAX_DEPTH + 1):
            nested = (each for each in level if isinstance(each, dict | list))
            level = [inner for each in nested for inner in (each.values() if isinstance(each, dict) else each)]
        if level:
            raise too_deep
        return data

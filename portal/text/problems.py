"""What is wrong with something a person typed, and where."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    message: str
    field: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = [f"line {self.line}" if self.line else "", self.field]
        return ": ".join(part for part in [*place, self.message] if part)


class InputError(Exception):
    """The input was refused, and nothing changed."""

    def __init__(self, message: str, field: str = "", line: int | None = None) -> None:
        self.problems = [Problem(message, field, line)]

    @staticmethod
    def of(*problems: Problem) -> "InputError":
        error = InputError("")
        error.problems = list(problems)
        return error

    def __str__(self) -> str:
        return " ".join(map(str, self.problems))

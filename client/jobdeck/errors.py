"""All that the client raises. The portal uses `InputError` too."""

from collections.abc import Sequence
from dataclasses import dataclass


class JobdeckError(Exception):
    """The base of all the others."""


@dataclass(frozen=True)
class Problem:
    """What is wrong with something a person typed, and where."""

    message: str
    field: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = [f"line {self.line}" if self.line else "", self.field]
        return ": ".join(part for part in [*place, self.message] if part)


class InputError(JobdeckError):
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


class NotConfigured(JobdeckError):
    """There is no usable address or token, so nothing was sent."""


class TokenRefused(JobdeckError):
    """The token is unknown, expired, revoked or paused."""


class AccessDenied(JobdeckError):
    """The user lacks the role."""


class NotFound(JobdeckError):
    """There is no such thing, or the user may not see it."""


class PortalUnreachable(JobdeckError):
    """The portal does not answer, or is out of order. That may pass."""


class SubmitUnconfirmed(PortalUnreachable):
    """The jobs may or may not exist. A submit with `idempotency_key` finds them, or else makes them."""

    def __init__(self, message: str, idempotency_key: str = "") -> None:
        super().__init__(message)
        self.idempotency_key = idempotency_key


class JobFailed(JobdeckError):
    """The jobs with these ids failed or were cancelled."""

    def __init__(self, message: str, job_ids: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.job_ids = list(job_ids)


class WaitTimeout(JobdeckError, TimeoutError):
    """The time to wait is over. The jobs go on."""


class OutputsMissing(JobdeckError):
    """A download is not whole. What there was has been fetched."""

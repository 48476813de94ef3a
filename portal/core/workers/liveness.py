"""For the probes of processes that have no port: a file that stays fresh while their loops turn."""

from pathlib import Path
from typing import Any

from django.conf import settings


def show(**signal: Any) -> None:
    if settings.ALIVE_FILE:
        Path(settings.ALIVE_FILE).touch()

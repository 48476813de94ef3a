"""The portal's timestamps."""

from datetime import datetime


def parse_time(text: str) -> datetime:
    """Python 3.10 does not read the Z."""
    return datetime.fromisoformat(text.replace("Z", "+00:00"))

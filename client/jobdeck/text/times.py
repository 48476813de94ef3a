"""The portal's timestamps."""

import re
from datetime import datetime


def parse_time(text: str) -> datetime:
    """Python 3.10 reads no Z, and a second's fraction only with three or six digits. A log's has nine."""
    text = re.sub(r"\.\d+", lambda fraction: fraction[0].ljust(7, "0")[:7], text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))

"""The limit on each user's requests. Every web process counts for itself, so it costs no query."""

import math
import threading
import time
from collections import Counter
from typing import Any

from django.conf import settings
from rest_framework.throttling import BaseThrottle

_lock = threading.Lock()
_counts = Counter[object]()
_minute = 0


def seconds_to_wait(user_id: object) -> int:
    """Count one request. Zero when it may go on."""
    global _minute
    minute, second = divmod(time.monotonic(), 60)
    with _lock:
        if minute != _minute:
            _minute = int(minute)
            _counts.clear()
        _counts[user_id] += 1
        return math.ceil(60 - second) if _counts[user_id] > settings.MAX_REQUESTS_PER_MINUTE else 0


def refusal(wait_s: float) -> str:
    return f"The limit is {settings.MAX_REQUESTS_PER_MINUTE:,} requests a minute. Try again in {wait_s} s."


class Throttle(BaseThrottle):
    def allow_request(self, request: Any, view: Any) -> bool:
        self._wait_s = seconds_to_wait(request.user.pk)
        return not self._wait_s

    def wait(self) -> int:
        return self._wait_s

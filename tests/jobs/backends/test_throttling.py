import time

import pytest

from jobs.backends.base import Throttled
from jobs.backends.kubernetes.api import Api
from jobs.backends.kubernetes.credentials import CredentialSource


def throttle(stand_in, *retry_after):
    """It answers 429 once for each value, and then with the request's own body."""
    left = list(retry_after)

    def fault(exchange):
        if not left:
            return exchange.answer([exchange.body])
        exchange.send_response(429)
        if (seconds := left.pop(0)) is not None:
            exchange.send_header("Retry-After", seconds)
        exchange.send_header("Connection", "close")
        exchange.end_headers()
        return True

    stand_in.fault = fault
    return Api(CredentialSource(str(stand_in.kubeconfig)))


@pytest.mark.parametrize(("retry_after", "seconds"), [("2", 2), (None, 1), ("Fri, 31 Dec 1999 23:59:59 GMT", 1)])
def test_a_call_is_repeated_after_the_time_that_was_asked(stand_in, retry_after, seconds):
    api, began = throttle(stand_in, retry_after), time.monotonic()
    assert api.call("POST", "/jobs", body={"name": "again"}) == {"name": "again"}
    assert time.monotonic() - began >= seconds


@pytest.mark.parametrize(("retry_after", "requests"), [(["0"] * 9, 4), (["3600"], 1), (["1", "5"], 2)])
def test_it_gives_up_after_a_few_tries_or_rather_than_wait_long(stand_in, retry_after, requests):
    with pytest.raises(Throttled) as raised:
        throttle(stand_in, *retry_after).call("GET", "/jobs")
    assert raised.value.had_no_effect and len(stand_in.requests) == requests


def test_streams_and_uploads_are_throttled_too(stand_in):
    api = throttle(stand_in, "60", "60")
    with pytest.raises(Throttled):
        next(api.stream("/pods", {}, 5))
    with pytest.raises(Throttled):
        api.execute("/exec", "main", ["cat"], [b"data"])

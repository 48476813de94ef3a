"""Attempts are marked as having objects before any is sent, so those that never were have to lose that mark."""

import pytest

from jobs.backends.base import Throttled, Unavailable
from jobs.lifecycle import launching
from jobs.models import Attempt
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from tests.helpers import job_file


@pytest.fixture
def launch_three(backend, developer, monkeypatch):
    """`second` is called in place of the second launch. Gives each attempt's mark, and whether it was launched."""

    def launch_three(second):
        marks, real = [], backend.launch

        def launch(spec):
            marks.append(Attempt.objects.get(job=spec.job_id).may_have_objects)
            if len(marks) == 2:
                second()
            return real(spec)

        monkeypatch.setattr(backend, "launch", launch)
        submitting.submit(SubmitRequest(job_file("x ${n}"), Inputs(sweep={"n": "1..3"})), actor=developer)
        assert all(marks)
        return [(each.may_have_objects, bool(each.launched_at)) for each in Attempt.objects.order_by("pk")]

    return launch_three


@pytest.mark.parametrize(("error", "may_have_objects"), [(Throttled, False), (Unavailable, True)])
def test_one_that_fails_keeps_the_mark_only_if_its_request_may_have_arrived(launch_three, error, may_have_objects):
    def fail():
        raise error("Not now.")

    assert launch_three(fail) == [(True, True), (may_have_objects, False), (True, True)]


def test_those_behind_a_slow_one_lose_it(launch_three, clock):
    seconds = launching.PATIENCE.total_seconds() + 1
    assert launch_three(lambda: clock.advance(seconds=seconds)) == [(True, True), (True, True), (False, False)]

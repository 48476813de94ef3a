import pytest

from jobs import tasks
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt, Notice
from jobs.schedules import actions
from jobs.submit.request import SubmitRequest
from tests.helpers import finish, job_file


@pytest.fixture
def hourly(cluster, developer, clock):
    """It is 12:00, so its first run is due in an hour."""
    return make(developer)


def make(user, request=None, cron="@hourly", **settings):
    settings = actions.ScheduleSettings(cron, **settings)
    return actions.create(settings, request or SubmitRequest(job_file()), actor=user)[0]


def later(clock, **length):
    clock.advance(**length)
    tasks.schedules()


def fail(job):
    finish(job, Attempt.Outcome.FAILED, Finding("failed", "It exited with 3."))


def states(schedule):
    """Oldest first."""
    return [run.state for run in schedule.runs.reverse()]


def told(user):
    return list(Notice.objects.filter(user=user, channel="browser").order_by("pk").values_list("title", flat=True))

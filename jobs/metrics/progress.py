"""How far running jobs are, by the bar that each is drawing now."""

from collections.abc import Iterable

from jobdeck.text.colour import without_colour
from jobs.metrics import bars
from jobs.metrics.bars import Bar
from jobs.models import Attempt, Job, PodLog


def bars_of(jobs: Iterable[Job]) -> dict[str, Bar]:
    """By job. Where several pods have one, the one that is furthest behind."""
    running = [job.pk for job in jobs if job.state == Job.State.RUNNING]
    attempts = Attempt.objects.filter(job__in=running, state=Attempt.State.RUNNING)
    drawing = PodLog.objects.filter(log__in=attempts.values("pk")).drawing()
    found: dict[str, Bar] = {}
    for job_id, cursor in drawing.values_list("log__attempt__job", "cursor") if running else ():
        for bar in filter(None, (bars.read(without_colour(each)) for each in cursor.drawings)):
            if job_id not in found or bar.percent < found[job_id].percent:
                found[job_id] = bar
    return found

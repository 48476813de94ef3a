"""What the pages show of dependencies: a pipeline's graph, and what one job waits for."""

from collections import Counter
from typing import Any
from urllib.parse import urlencode

from jobs import job_sets
from jobs.diagnosis.dependencies import VERBS
from jobs.models import Dependency, Job, JobSet, Step
from jobs.models.job_set import SetProgress
from jobs.outputs.inputs import folders_of
from jobs.views import graph_layout
from portal.core.models import User
from portal.text.durations import say_duration

MOST_STEPS, EARLIER_STEPS = 60, 3  # of a graph, and of those before the first that has not succeeded
MOST_LISTED = 20
# A step takes the first of these that one of its jobs has.
_STATES = ("running", "starting", "stopping", "queued", "failed", "cancelled", "succeeded")


def graph(job_set: JobSet) -> dict[str, Any]:
    jobs, count = job_sets.current_jobs(job_set), job_set.steps.count()
    steps = {step.name: step for step in _shown_steps(job_set, count)}
    jobs = jobs.filter(step__in=steps)
    progress = job_sets.progress_by("step", jobs)
    alone = jobs.filter(step__in=[name for name, each in progress.items() if each.total == 1])
    single = {job.step: job for job in alone.only("step", "state", "started_at", "ended_at")}
    blocked = set(jobs.filter(state=Job.State.QUEUED, waits__is_met=False).values_list("step", flat=True).distinct())
    layout = graph_layout.lay_out(
        {name: [each for each in step.after if each in steps] for name, step in steps.items()}
    )
    conditions = {steps[target].after[source] for source, target in layout.arrows}
    return {
        "conditions": [each for each in VERBS if each in conditions] if conditions - {"succeeded"} else [],
        "layout": layout,
        "box": {"width": graph_layout.WIDTH, "height": graph_layout.HEIGHT},
        "count": count,
        "steps": [
            _box(name, progress[name], single.get(name), is_blocked=name in blocked) | {"x": x, "y": y}
            for name, (x, y) in layout.boxes.items()
        ],
        "arrows": [
            {"path": graph_layout.svg_path(points), "condition": steps[target].after[source]}
            for (source, target), points in layout.arrows.items()
        ],
    }


def _shown_steps(job_set: JobSet, count: int) -> list[Step]:
    steps = job_set.steps.order_by("pk")
    if count <= MOST_STEPS:
        return list(steps)
    unsuccessful = job_sets.current_jobs(job_set).exclude(state=Job.State.SUCCEEDED).exclude(counts_as="skipped")
    first = steps.filter(name__in=unsuccessful.values("step")).values_list("pk", flat=True).first()
    earlier = steps.filter(pk__lt=first).count() if first else count
    start = max(0, min(earlier - EARLIER_STEPS, count - MOST_STEPS))
    return list(steps[start : start + MOST_STEPS])


def _box(name: str, progress: SetProgress, job: Job | None, *, is_blocked: bool) -> dict[str, Any]:
    counts = progress.counts - Counter(cancelled=progress.skipped)
    state = next((each for each in _STATES if counts[each]), "cancelled")
    words = state.capitalize() if counts else "Not needed"
    if state == "queued" and is_blocked:
        state, words = "waiting", "Waiting"
    elif counts["failed"] and not job:
        words = f"{counts['failed']:,} failed"
    if job:
        took = say_duration(job.run_seconds) if job.ended_at and job.run_seconds else ""
        return {"name": name, "state": state, "words": words, "detail": took, "url": job.get_absolute_url()}
    detail, url = f"{progress.ended:,} of {progress.total:,}", f"?{urlencode({'step': name})}#jobs"
    return {"name": name, "state": state, "words": words, "detail": detail, "url": url, "title": progress.in_words}


def card(job: Job, user: User) -> dict[str, Any] | None:
    """For a job's page. It links only to what the user may see."""
    visible = Job.objects.visible_to(user)
    later = visible.filter(waits__dependency__prerequisites__job=job, retry=None).only("name", "state").distinct()
    following = list(later.order_by("created_at")[: MOST_LISTED + 1])
    if not (job.spec.after or following):
        return None
    waits = list(job.waits.select_related("dependency").order_by("pk")[:MOST_LISTED])
    folders = folders_of(each for each in waits if each.gives_inputs and job.spec.takes_inputs)
    return {
        "waits": [_awaited(each.dependency, user) | {"folder": folders.get(each.dependency, "")} for each in waits],
        "unlisted": len(job.spec.after) - len(waits),
        "are_unlisted_removed": len(waits) < MOST_LISTED,
        "following": following[:MOST_LISTED],
        "has_more_following": len(following) > MOST_LISTED,
    }


def _awaited(dependency: Dependency, user: User) -> dict[str, Any]:
    jobs = Job.objects.visible_to(user).filter(prerequisite_of__dependency=dependency)
    found = {"dependency": dependency, "verb": VERBS[dependency.condition]}
    for progress in job_sets.progress_by("queue", jobs).values():
        first = jobs.only("state", "job_set").earliest("pk")
        if progress.total == 1 and not dependency.job_set_id:
            return found | {"state": first.state, "url": first.get_absolute_url()}
        query = "" if dependency.job_set_id else f"?{urlencode({'step': dependency.name})}#jobs"
        return found | {"progress": progress, "url": JobSet(pk=first.job_set_id).get_absolute_url() + query}
    return found

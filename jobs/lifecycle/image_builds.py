"""Jobs that wait for an image, and builds that nobody waits for. It comes before each admission pass."""

from django.db.models import Exists, OuterRef, QuerySet

from jobs.diagnosis import startup
from jobs.kinds.build import KIND
from jobs.lifecycle import transitions
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Attempt, Job, JobQuerySet
from jobs.submit import builds
from quotas.accounting import ledger
from quotas.models import Claim


def unwanted() -> JobQuerySet:
    wanted = Exists(Job.objects.filter(build=OuterRef("pk")).unfinished())
    return Job.objects.filter(~wanted, kind=KIND, cancelled_by=None).unfinished()


def _awaiting_images() -> QuerySet[Attempt]:
    return Attempt.objects.filter(claim__state=Claim.State.WAITING, claim__signature=Claim.AWAITS_IMAGE)


def ended_and_awaited() -> JobQuerySet:
    return Job.objects.filter(pk__in=_awaiting_images().values("job__build"), state__in=Job.FINAL)


def settle() -> None:
    for build in unwanted():
        cancelled_by = build.dependents.exclude(cancelled_by=None).values_list("cancelled_by", flat=True).first()
        with isolated(build.pk):
            transitions.cancel(build.pk, cancelled_by or build.owner_id)
    for build in ended_and_awaited():
        image = builds.image_of(build) if build.state == Job.State.SUCCEEDED else ""
        for attempt_id in _awaiting_images().filter(job__build=build).values_list("pk", flat=True):
            with isolated(build.pk), transitions.locked(pk=attempt_id) as attempt:
                if not image:
                    transitions.stop(attempt, Attempt.Outcome.FAILED, startup.build_failed(build.reason))
                elif ledger.set_options(attempt.claim, [], "", attempt.claim.resources):
                    transitions.use_image(
                        attempt, image, is_new=build.ended_at is None or build.ended_at > attempt.queued_at
                    )

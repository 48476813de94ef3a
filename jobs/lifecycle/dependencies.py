"""Jobs that wait for other jobs. It comes before each admission pass, and reads only what has ended since the last."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef, QuerySet, Sum

from jobs.diagnosis import dependencies as findings
from jobs.diagnosis.finding import Finding
from jobs.lifecycle import bulk_transitions
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Dependency, Dependent, Job, Output, Prerequisite
from jobs.spec.model import Condition

AT_ONCE = 100
# These bound a pass's time. Each round follows a failure one step further.
MOST_ROUNDS, MOST_SETTLED = 20, 50

Outcome = Job.Outcome
_UNENDED = ""


def unread() -> QuerySet[Prerequisite]:
    return Prerequisite.objects.filter(is_unread=True)


def settle() -> bool:
    """Whether some are left for the next pass."""
    settled = 0
    for _ in range(MOST_ROUNDS):
        if not (news := dict(unread().values_list("pk", "dependency")[:AT_ONCE])):
            return False
        Prerequisite.objects.filter(pk__in=news).update(is_unread=False)
        has = {
            f"has_{each}": Exists(Prerequisite.objects.filter(dependency=OuterRef("pk"), outcome=each))
            for each in (_UNENDED, *Outcome)
        }
        is_awaited = Exists(Dependent.objects.filter(dependency=OuterRef("pk"), job__state=Job.State.QUEUED))
        found = Dependency.objects.filter(is_awaited, pk__in=news.values(), state=Dependency.State.OPEN)
        for dependency in found.annotate(**has).order_by("pk"):
            outcomes = {each for each in (_UNENDED, *Outcome) if getattr(dependency, f"has_{each}")}
            if decided := verdict(dependency.condition, outcomes):
                settled += 1
                with isolated():
                    _settle(dependency, decided)
        if settled >= MOST_SETTLED:
            break
    return True


def verdict(condition: Condition, outcomes: Collection[str]) -> Outcome | None:
    """Succeeded if the condition is met, or else what the jobs that wait for it count as. None while it is open."""
    if condition == "succeeded":
        for outcome in (Outcome.FAILED, Outcome.CANCELLED):
            if outcome in outcomes:
                return outcome
    if _UNENDED in outcomes:
        return None
    return Outcome.SUCCEEDED if condition == "ended" or condition in outcomes else Outcome.SKIPPED


def _settle(dependency: Dependency, found: Outcome) -> None:
    waiting = Job.objects.filter(waits__dependency=dependency, state=Job.State.QUEUED)
    state = Dependency.State.MET if found == Outcome.SUCCEEDED else Dependency.State.IMPOSSIBLE
    Dependency.objects.filter(pk=dependency.pk).update(state=state)
    if state == Dependency.State.IMPOSSIBLE:
        # Of several that a job names with "failed", one is enough.
        others = Dependent.objects.filter(job=OuterRef("pk"), dependency__condition="failed")
        may_fail = Exists(others.exclude(dependency__state=Dependency.State.IMPOSSIBLE))
        hopeless = waiting.exclude(may_fail) if dependency.condition == "failed" else waiting
        bulk_transitions.cancel_blocked(hopeless, _why_not(dependency, found), found)
    if state == Dependency.State.MET or dependency.condition == "failed":
        outputs = Output.objects.filter(attempt__job__prerequisite_of__dependency=dependency, is_certain=True)
        size = outputs.aggregate(size=Sum("size"))["size"]
        Dependency.objects.filter(pk=dependency.pk).update(output_size=size)
        dependency.dependents.filter(job__state=Job.State.QUEUED).update(is_met=True)
        bulk_transitions.unblock(waiting.exclude(Exists(Dependent.objects.filter(job=OuterRef("pk"), is_met=False))))


def _why_not(dependency: Dependency, outcome: Outcome) -> Finding:
    if outcome == Outcome.SKIPPED:
        return findings.not_needed(dependency.name, dependency.condition)
    culprits = dependency.prerequisites.filter(outcome=outcome)
    name, counts_as = culprits.values_list("job__name", "job__counts_as")[0]
    how = "could not start either" if counts_as else "failed" if outcome == Outcome.FAILED else "was cancelled"
    return findings.impossible(dependency.name, name, how)

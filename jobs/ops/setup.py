"""The steps that take a new installation's operator from an empty portal to a job that has run."""

from dataclasses import dataclass

from django.db import transaction

from jobdeck.errors import InputError
from jobs.models import Attempt, Job
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import Installation, User
from quotas.models import Cluster, Department, Invitation, Membership
from quotas.spec.departments import DEFAULT_QUEUE

STEPS = {
    "cluster": "Connect a cluster",
    "departments": "Add departments",
    "people": "Add people",
    "job": "Run a first job",
}


@dataclass(frozen=True)
class SetupStep:
    name: str
    title: str
    is_done: bool
    is_skipped: bool


@dataclass(frozen=True)
class Setup:
    """What the portal has so far. A step is done when the thing exists, however it was made."""

    skipped: list[str]
    clusters: list[Cluster]
    departments: list[Department]
    queue: Department | None  # for the first job
    has_people: bool
    has_run_a_job: bool
    last_job: Job | None

    @property
    def local_runner(self) -> Cluster | None:
        return next((each for each in self.clusters if each.is_local and each.takes_jobs), None)

    @property
    def kubernetes_clusters(self) -> list[Cluster]:
        return [each for each in self.clusters if not each.is_local]

    @property
    def steps(self) -> list[SetupStep]:
        done = {
            # The local runner was there first, so it would go on getting the jobs.
            "cluster": any(each.takes_jobs for each in self.kubernetes_clusters) and not self.local_runner,
            "departments": bool(self.departments),
            "people": self.has_people,
            "job": self.has_run_a_job,
        }
        return [SetupStep(name, title, done[name], name in self.skipped) for name, title in STEPS.items()]

    @property
    def next_step(self) -> SetupStep | None:
        return next((each for each in self.steps if not (each.is_done or each.is_skipped)), None)


def unfinished(user: User) -> Setup | None:
    """For an operator, until no step is left. It then stays away, whatever is removed later."""
    if not user.is_operator or (installation := Installation.current()).is_set_up:
        return None
    first_operator = User.objects.order_by("pk").values("pk")[:1]
    succeeded = Attempt.objects.filter(outcome=Attempt.Outcome.SUCCEEDED, cluster__state=Cluster.State.OPEN)
    setup = Setup(
        skipped=installation.skipped_steps,
        clusters=list(Cluster.objects.registered()),
        departments=list(
            Department.objects.live().filter(person=None).exclude(parent=None).exclude(name=DEFAULT_QUEUE)
        ),
        queue=Department.objects.queues().filter(person=None).order_by("pk").last(),
        has_people=Membership.objects.exclude(user__in=first_operator).exists()
        or Invitation.objects.pending().exists(),
        has_run_a_job=succeeded.exists(),
        last_job=Job.objects.only("name", "state", "reason").order_by("created_at").last(),
    )
    if setup.next_step:
        return setup
    finish()
    return None


def finish() -> None:
    Installation.objects.update(is_set_up=True)


@transaction.atomic
def skip(steps: list[str], *, actor: User) -> None:
    require_operator(actor)
    if not set(steps) <= STEPS.keys():
        raise InputError(f"The steps are: {', '.join(STEPS)}.")
    installation, _ = Installation.objects.select_for_update().get_or_create(pk=1)
    installation.skipped_steps = [name for name in STEPS if name in (*installation.skipped_steps, *steps)]
    installation.save(update_fields=["skipped_steps"])
    audit.record(actor, "setup.skip", installation, steps=steps)

"""Storing what new jobs wait for. `lifecycle.dependencies` lets them start."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Q

from jobdeck.errors import InputError
from jobs import job_sets
from jobs.models import Dependency, Dependent, Job, JobSet, Prerequisite, Step
from jobs.outputs.inputs import folder_name
from jobs.spec.model import After, Condition
from portal.core.db import bulk
from portal.core.models import User
from quotas.models import Claim


@dataclass(frozen=True)
class Awaited:
    """What an id or a step's name stands for."""

    name: str
    jobs: Sequence[tuple[str, str]]  # each one's id, and the folder of its outputs
    job_set_id: str | None = None


def find(key: str, user: User) -> Awaited | None:
    """By its id or a set's name, if the user may see it. A set stands for the jobs that it has now."""
    if job := Job.objects.visible_to(user).filter(pk=key).only("name").first():
        return Awaited(job.name, [(job.pk, "")])
    found = list(JobSet.objects.visible_to(user).filter(Q(pk=key) | Q(name=key))[:2])
    if len(found) > 1:
        raise InputError(f"Several queues have a set named {key}. Give its id.", "after")
    for job_set in found:
        jobs = job_sets.current_jobs(job_set).order_by("created_at").values_list("pk", "step", "spec__swept", "name")
        folders = [(key, _folder_in_set(step, swept or {}, name)) for key, step, swept, name in jobs]
        return Awaited(job_set.name, _told_apart(folders), job_set.pk)
    return None


def _folder_in_set(step: str, swept: Mapping[str, str], name: str) -> str:
    return "/".join(filter(None, [folder_name(step), _folder_of_values(swept)])) or folder_name(name)


def _folder_of_values(swept: Mapping[str, str], without: Collection[str] = ()) -> str:
    pairs = (f"{name}={value}" for name, value in sorted(swept.items()) if name not in without)
    return folder_name(",".join(pairs).replace("\n", " "))


def _told_apart(folders: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    counts = Counter(folder for _, folder in folders)
    return [(key, folder if counts[folder] == 1 else f"{folder}-{key}".lstrip("-")) for key, folder in folders]


def store_new(jobs: Sequence[Job], by_id: Mapping[str, Awaited]) -> None:
    """For the jobs of one file, which are stored already."""
    of_step = defaultdict(list)
    for job in jobs:
        of_step[job.step].append(job)
    of_step.pop("", None)
    bulk.insert([_step(first) for first, *_ in of_step.values()])
    matches: dict[Hashable, Mapping[Hashable, list[Job]]] = {}

    def awaited(after: After, values: Hashable) -> Awaited:
        if not after.is_step:
            return by_id[after.name]
        if (key := (after.name, *after.matching)) not in matches:
            matches[key] = grouped = defaultdict(list)
            for each in of_step[after.name]:
                grouped[_values(each, after)].append(each)
        members = matches[key].get(values) or of_step[after.name]
        folders = [(each.pk, _folder_of_values(each.spec.swept, after.matching)) for each in members]
        return Awaited(after.name, _told_apart(folders))

    rows = _DependencyRows()
    for job in jobs:
        for after in job.spec.after:
            key = (after.name, after.condition, tuple(after.matching), values := _values(job, after))
            if key not in rows:
                rows.add_dependency(key, awaited(after, values), after.condition)
            rows.add_dependent(key, job, after.gives_inputs)
    rows.insert({job.pk for job in jobs})


def _step(job: Job) -> Step:
    assert job.job_set_id
    after = {each.name: each.condition for each in job.spec.after if each.is_step}
    return Step(job_set_id=job.job_set_id, name=job.step, after=after)


def _values(job: Job, after: After) -> Hashable:
    return tuple(job.spec.swept.get(name) for name in after.matching)


def store_again(jobs: Mapping[str, Job]) -> None:
    """Each, by its original's id, waits for what that one waited for."""
    rows, waits = _DependencyRows(), Dependent.objects.filter(job__in=list(jobs))
    members = defaultdict(list)
    prerequisites = Prerequisite.objects.filter(dependency__in=waits.values("dependency")).order_by("pk")
    for key, job_id, folder in prerequisites.values_list("dependency", "job", "folder"):
        members[key].append((job_id, folder))
    for wait in waits.select_related("dependency").order_by("pk"):
        if (old := wait.dependency).pk not in rows:
            rows.add_dependency(old.pk, Awaited(old.name, members[old.pk], old.job_set_id), old.condition)
        rows.add_dependent(old.pk, jobs[wait.job_id], wait.gives_inputs)
    rows.insert({job.pk for job in jobs.values()})


def wait_for_successors(successors: Mapping[str, str]) -> None:
    """Whoever still waits for a job that is replaced now waits for the new one. The caller holds the admission lock."""
    prerequisites = Prerequisite.objects.filter(job__in=list(successors))
    # Within the set, even what was settled is open again, or a later step would be about the replaced job.
    settled = Dependent.objects.filter(
        dependency__in=prerequisites.values("dependency"),
        job__job_set__in=Job.objects.filter(pk__in=list(successors)).values("job_set"),
        is_met=True,
        job__retry=None,
    ).exclude(job__state=Job.State.CANCELLED)
    blocked = settled.filter(job__attempts__claim__state=Claim.State.BLOCKED)
    if begun := settled.exclude(pk__in=blocked.values("pk")).values_list("job__name", flat=True).first():
        how = "Wait for its end, or cancel it, and try again."
        raise InputError(f"{begun} has begun with the earlier result, and would have to run again too. {how}")
    reopened = dict(blocked.values_list("pk", "dependency"))
    Dependency.objects.filter(pk__in=reopened.values()).update(state=Dependency.State.OPEN, output_size=None)
    Dependent.objects.filter(pk__in=reopened).update(is_met=False)
    moved = list(prerequisites.filter(dependency__state=Dependency.State.OPEN))
    for each in moved:
        each.job_id, each.outcome, each.is_unread = successors[each.job_id], "", False
    bulk.update(moved, ["job", "outcome", "is_unread"])


def are_visible(jobs: Iterable[Job], user: User) -> bool:
    """Whether the user may see every job that these wait for."""
    waits = Dependent.objects.filter(job__in=[job.pk for job in jobs])
    awaited = Prerequisite.objects.filter(dependency__in=waits.values("dependency"))
    return user.is_operator or not awaited.exclude(job__in=Job.objects.visible_to(user)).exists()


class _DependencyRows:
    def __init__(self) -> None:
        self._dependencies: dict[Hashable, tuple[Dependency, Awaited]] = {}
        self._dependents: list[tuple[Hashable, str, bool]] = []

    def __contains__(self, key: Hashable) -> bool:
        return key in self._dependencies

    def add_dependency(self, key: Hashable, awaited: Awaited, condition: Condition) -> None:
        self._dependencies[key] = (
            Dependency(name=awaited.name, condition=condition, job_set_id=awaited.job_set_id),
            awaited,
        )

    def add_dependent(self, key: Hashable, job: Job, gives_inputs: bool) -> None:
        self._dependents.append((key, job.pk, gives_inputs))

    def insert(self, new_ids: Collection[str]) -> None:
        older = {key for _, each in self._dependencies.values() for key, _ in each.jobs if key not in new_ids}
        latest = job_sets.latest_retries(older)
        # Locked, so that none can end between this reading and the commit.
        locked = Job.objects.select_for_update(no_key=True).filter(pk__in=list(latest.values())).order_by("pk")
        outcomes = {job.pk: job.outcome for job in locked.only("state", "counts_as")}

        def prerequisite(dependency: Dependency, key: str, folder: str) -> Prerequisite:
            outcome = outcomes.get(key := latest.get(key, key), "")
            terms = {"folder": folder, "outcome": outcome, "is_unread": bool(outcome)}
            return Prerequisite(dependency_id=dependency.pk, job_id=key, **terms)

        bulk.insert([dependency for dependency, _ in self._dependencies.values()])
        bulk.insert([prerequisite(each, *job) for each, awaited in self._dependencies.values() for job in awaited.jobs])
        bulk.insert(
            [
                Dependent(dependency_id=self._dependencies[key][0].pk, job_id=job_id, gives_inputs=gives_inputs)
                for key, job_id, gives_inputs in self._dependents
            ]
        )

"""Which of a person's queues a job goes to."""

from collections.abc import Collection, Mapping

from jobdeck.errors import InputError, Problem
from jobs.clusters.connections import own_namespaces
from jobs.spec.submission import Submission
from jobs.submit.routing import Router
from portal.core.models import User
from quotas.models import Cluster, Department, KueueSetup
from quotas.spec.departments import DEFAULT_QUEUE

MOST_NAMED = 20


def usable_queues(user: User) -> list[Department]:
    """The user's own, without those that no cluster would take because its Kueue does not know them."""
    queues, clusters = Department.objects.open_to(user).order_by("name"), Cluster.objects.registered()
    setups = KueueSetup.objects.filter(cluster__in=clusters)
    if not setups or len(setups) < len(clusters):
        return list(queues)
    known = {each["department"] for setup in setups for each in setup.local_queues}
    return [queue for queue in queues if queue.settings_from.name in known]


class QueueChooser:
    def __init__(self, actor: User, router: Router) -> None:
        self._actor, self._router = actor, router
        self._queues = {each.name.lower(): each for each in Department.objects.open_to(actor).order_by("name")}

    def named(self, wanted: str) -> Department | None:
        """A blank name gives the usual one."""
        return _queue_named(wanted, self._queues)

    def choose(self, job: Submission, chosen: str) -> Department:
        """`chosen` came beside the file, and so before the queue that the file names."""
        queues, wanted = self._queues, chosen or job.spec.queue
        if not queues:
            raise InputError("You are in no queue yet. Ask an operator to add you to a department.", "queue")
        if job.spec.namespace and not wanted:
            queues = {name: each for name, each in queues.items() if self._has(each, job.spec.namespace)} or queues
        if job.spec.manifest and wanted and wanted.lower() not in (known := _personal(queues) | queues):
            wanted = _department_of_local_queue(wanted, job.spec.namespace, known) or wanted
            # An import keeps a LocalQueue's namespace as its queue's own, though not its name.
            homes = [name for name, each in queues.items() if job.spec.namespace in each.profile.namespaces]
            if wanted.lower() not in known and len(homes) == 1 and not (chosen or self._exists(wanted)):
                said = (
                    f"No queue is named {wanted}, so it goes to {homes[0]}, which has namespace {job.spec.namespace}."
                )
                job.notes.warn(("queue",), said)
                wanted = homes[0]
        if found := _queue_named(wanted, queues):
            return found
        trouble = f"You are in no queue named “{wanted}”." if wanted else "Name a queue."
        if (
            Department.objects.visible_to(self._actor)
            .live()
            .filter(name__iexact=wanted, children__isnull=False)
            .exists()
        ):
            trouble = f"{wanted} is not a queue. Jobs go to the queues inside it."
        names = [queue.name for queue in queues.values()]
        message = f"{trouble} Yours are: {', '.join(names[:MOST_NAMED])}{' and more' * (len(names) > MOST_NAMED)}."
        raise InputError.of(Problem(message, "queue") if chosen else job.document.problem(("queue",), message))

    def _exists(self, name: str) -> bool:
        return Department.objects.live().filter(name__iexact=name).exists()

    def _has(self, queue: Department, namespace: str) -> bool:
        clusters = self._router.clusters_of(queue)
        return any(namespace in own_namespaces(queue, cluster, self._actor.username) for cluster in clusters)


def _personal(queues: Mapping[str, Department]) -> dict[str, Department]:
    """By their departments' names."""
    return {queue.settings_from.name.lower(): queue for queue in queues.values() if queue.person_id}


def _queue_named(wanted: str, queues: dict[str, Department]) -> Department | None:
    usual = next(iter(queues)) if len(queues) == 1 else DEFAULT_QUEUE
    return queues.get(name := wanted.lower() or usual) or _personal(queues).get(name)


def _department_of_local_queue(name: str, namespace: str, among: Collection[str]) -> str:
    """A manifest's label names a LocalQueue, which may not be named like its ClusterQueue. Blank if unclear."""
    found = {
        each["department"].lower()
        for local_queues in KueueSetup.objects.values_list("local_queues", flat=True)
        for each in local_queues
        if each["name"] == name and namespace in ("", each["namespace"])
    }.intersection(among)
    return found.pop() if len(found) == 1 else ""

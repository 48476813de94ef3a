"""On a cluster where Kueue admits: the LocalQueue that a job would go to, and whether Kueue can take it."""

from dataclasses import dataclass

from jobs.clusters.connections import shape_on
from jobs.kinds.base import ObjectShape
from jobs.spec.manifests.supported import JOBSET, MANIFEST_KINDS
from jobs.spec.model import JobSpec
from jobs.spec.notes import Notes
from quotas.engine.explain import explain
from quotas.engine.snapshot import Option
from quotas.engine_input import snapshots
from quotas.formats.kueue.objects import PRIORITY_LABEL, QUEUE_LABEL
from quotas.models import Cluster, Department, KueueSetup

MOST_POD_SETS = 18  # of one Workload
NO_JOBSET = "JobSet is not installed, so jobs with several groups, such as Ray with workers, are refused."


@dataclass(frozen=True)
class Destination:
    namespace: str
    labels: dict[str, str]


def setup_of(cluster: Cluster) -> KueueSetup:
    return KueueSetup.objects.filter(cluster=cluster).select_related("cluster").first() or KueueSetup(cluster=cluster)


def destination(
    setup: KueueSetup, queue: Department, username: str, priority: float, namespace: str = ""
) -> Destination | None:
    """None while the queue has no LocalQueue. Of several, the one in the pod profile's namespace is preferred."""
    local_queues = [each for each in setup.local_queues if each["department"] == queue.settings_from.name]
    local_queues = [each for each in local_queues if namespace in ("", each["namespace"])]
    if not local_queues:
        return None
    profile = queue.profile
    owned_by_others = set(profile.member_namespaces.values())
    wanted = profile.namespace_of(username) or setup.cluster.default_namespace
    chosen = min(local_queues, key=lambda each: (each["namespace"] != wanted, each["namespace"] in owned_by_others))
    cap = queue.priority_cap
    priority = priority if cap is None else min(priority, cap)
    # The highest class that is not above what was asked for. A job with no class has priority 0.
    classes = [(value, name) for name, value in setup.priority_classes.items() if value <= priority]
    _, priority_class = max([*classes, *([(0, "")] if priority >= 0 or not classes else [])])
    labels = {QUEUE_LABEL: chosen["name"], PRIORITY_LABEL: priority_class}
    return Destination(chosen["namespace"], {key: value for key, value in labels.items() if value})


def check(spec: JobSpec, cluster: Cluster, notes: Notes) -> None:
    """What Kueue cannot do for this job."""
    groups, because = len(spec.smallest.groups), f"Kueue admits the jobs of cluster {cluster}"
    if spec.manifest and not MANIFEST_KINDS[spec.manifest.type].suspend:
        notes.error(("kind",), f"{because}, and Jobdeck cannot hand it a {spec.kind}.")
    if shape_on(cluster, spec) == ObjectShape.JOBSET and JOBSET not in cluster.serves:
        notes.error(("compute_config",), f"{because}. {NO_JOBSET}")
    if groups > MOST_POD_SETS:
        notes.error(("compute_config",), f"Kueue takes a job of at most {MOST_POD_SETS} groups.")
    if not spec.may_borrow:
        notes.error(("borrow",), f"{because}, and cannot promise this.")
    if spec.gang:
        notes.error(("spec",), f"{because}, and cannot admit several jobs together.")
    if spec.is_elastic and spec.kind != "ray":
        notes.warn(("compute_config",), "Kueue needs a fixed size, so each group gets its smallest.")


def check_queue(spec: JobSpec, queue: Department, cluster: Cluster, username: str, notes: Notes) -> None:
    """What its queue there is like. Whether the quota suffices is left to Kueue."""
    setup = setup_of(cluster)
    place = destination(setup, queue, username, spec.priority, spec.namespace)
    if place is None:
        notes.error(("queue",), say_no_local_queue(queue, cluster, spec.namespace))
        return
    alone = snapshots.EmptySnapshot().decide(queue, [Option(cluster.name, spec.smallest.demand)])
    if alone.can_never_run:
        notes.warn((), f"{explain(alone)} It will wait until Kueue's quotas are raised.")
    name = place.labels.get(PRIORITY_LABEL, "")
    if (value := setup.priority_classes.get(name, 0)) != spec.priority:
        given = f"class {name} ({value})" if name else "no class, and so 0"
        notes.warn(("priority",), f"Kueue has no priority class of this value. The job gets {given}.")


def say_no_local_queue(queue: Department, cluster: Cluster, namespace: str) -> str:
    where = f" in namespace {namespace}" if namespace else ""
    return f"Kueue admits the jobs of cluster {cluster}, and has no LocalQueue{where} that leads to {queue}."

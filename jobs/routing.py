"""Where a job may run: its queue's clusters and node pools in their order, with its size on each."""

import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from jobs import machines
from jobs.clusters import allowed, own_namespaces, shape_on
from jobs.kinds import build
from jobs.kinds.base import Shape
from jobs.kueue import handover
from jobs.models import Machines
from jobs.sizing.pod_sets import pod_sets
from jobs.sizing.resolve import size_job
from jobs.spec import grants, ray_nodes
from jobs.spec.model import Finding, JobSpec
from jobs.spec.native.kinds import JOB, JOBSET, RAYJOB
from jobs.spec.notes import Notes
from portal.text.accelerators import satisfies
from quotas import ledger, snapshots, store
from quotas.engine.explain import explain
from quotas.engine.resources import GPU, gpu_type, times, total
from quotas.engine.snapshot import Option
from quotas.models import Cluster, Tenant

HOPELESS = "It could never start."
_SIZED = {"groups", "start_timeout_s"}
_BLANK: dict[str, Any] = {
    **dict.fromkeys(["name", "entrypoint", "client_id", "job_set"], ""),
    "files": {},
    "runtime_env": {},
    "timeout_s": None,
    "max_retries": 0,
}


@dataclass
class Route:
    options: list[Option] = field(default_factory=list)
    sizings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by cluster, what replaces parts of the spec
    cluster: Cluster | None = None  # the first, for which `sized` and the warnings are
    sized: dict[str, Any] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)  # it has errors or blockers only when there is nowhere to go

    @cached_property
    def stored(self) -> Any:
        return ledger.stored_options(self.options)


class Router:
    """It reads the settings once, so it serves one request or one admission pass."""

    def __init__(self, *, refuses_hopeless: bool = True) -> None:
        self.refuses_hopeless = refuses_hopeless
        self.clusters = list(Cluster.objects.registered())
        self._site, self._tree = cache(machines.site_of), cache(store.load_tree)
        self._vacancy = cache(snapshots.Vacancy)
        self._routes: dict[tuple[object, ...], Route] = {}
        self.profile = cache(lambda queue: queue.profile)
        self.signature = cache(self._signature)

    def clusters_of(self, queue: Tenant) -> list[Cluster]:
        return allowed(self.profile(queue), self.clusters)

    def _signature(self, queue: Tenant) -> str:
        """It changes when the queue's waiting jobs may have other options."""
        settings = [queue.shared.pod_profile, *(self._hardware[each.pk] for each in self.clusters_of(queue))]
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]

    @cached_property
    def _hardware(self) -> dict[int, list[object]]:
        rows = {row[0]: row for row in Machines.objects.values_list("cluster", "policy", "source", "nodes")}
        found = {}
        for each in self.clusters:
            _, *sizing, nodes = rows.get(each.pk, (None, None))
            settings = [each.name, each.admission, each.shape, each.serves, each.default_namespace]
            found[each.pk] = [*settings, *sizing, None if each.autoscales else nodes]
        return found

    def route(self, specs: Callable[[str], JobSpec | None], queue: Tenant, username: str, *, is_new: bool) -> Route:
        """`specs` gives the job by cluster name. A new job is also held to what would otherwise only make it wait."""
        clusters = list[Cluster | None](self.clusters_of(queue)) or [None]
        shapes = [_shape_only(specs(each.name if each else ""), each) for each in clusters]
        key = (queue.pk, username, is_new, *(each and each.model_dump_json() for each in shapes))
        if key not in self._routes:  # the jobs of a sweep are mostly alike
            self._routes[key] = self._route(list(zip(clusters, shapes, strict=True)), queue, username, is_new)
        return self._routes[key]

    def _route(
        self, specs: list[tuple[Cluster | None, JobSpec | None]], queue: Tenant, username: str, is_new: bool
    ) -> Route:
        route, refusals = Route(), list[tuple[Cluster | None, Notes]]()
        pinned = next((spec.cluster for _, spec in specs if spec), "")
        for cluster, spec in specs:
            if spec is None or (pinned and (cluster is None or cluster.name != pinned)):
                continue
            for pool in self._pools(spec, queue, cluster):
                notes, profile = Notes(), self.profile(queue).in_pool(pool)
                sized = self._fit(spec, queue, cluster, pool, username, notes, is_new)
                if notes.errors or notes.blockers:
                    refusals.append((cluster, notes))
                    continue
                if not route.sized:
                    route.cluster, route.notes, route.sized = (
                        cluster,
                        notes,
                        {key: getattr(sized, key) for key in _SIZED},
                    )
                if cluster:
                    pods = pod_sets(sized, profile)
                    demand = total(times(each.resources, each.size) for each in pods)
                    route.options.append(Option(cluster.name, demand, pods, pool))
                    route.sizings[cluster.name] = sized.model_dump(include=_SIZED)
        if not route.sized:
            route.notes = _refusal(refusals, pinned, [cluster for cluster, _ in specs])
        elif is_new and self.refuses_hopeless:
            may_borrow = all(spec.may_borrow for _, spec in specs if spec)
            if why := self.why_never(queue, route.options, may_borrow):
                route.notes.errors.append(((), f"{why} {HOPELESS}"))
        return route

    def why_never(self, queue: Tenant, options: list[Option], may_borrow: bool) -> str:
        """Blank if it could start some day, or if that is for Kueue to say."""
        names = {each.cluster for each in options}
        if not options or any(each.uses_kueue for each in self.clusters if each.name in names):
            return ""
        decision = self._vacancy().decide(queue, options, may_borrow)
        return explain(decision) if decision.can_never_run else ""

    def _pools(self, spec: JobSpec, queue: Tenant, cluster: Cluster | None) -> list[str]:
        """Kueue's flavors do the same job where it admits."""
        has_choice = not all(group.asked.node_pool for group in spec.groups)
        overflow = self.profile(queue).overflow if has_choice and cluster and not cluster.is_local else []
        return overflow[: 1 if cluster and cluster.uses_kueue else None] or [""]

    def _fit(
        self,
        spec: JobSpec,
        queue: Tenant,
        cluster: Cluster | None,
        pool: str,
        username: str,
        notes: Notes,
        is_new: bool,
    ) -> JobSpec:
        profile, is_local = self.profile(queue).in_pool(pool), cluster is None or cluster.is_local
        notes.errors += _unserved(spec, cluster)
        if spec.keep_failed_s and cluster and shape_on(cluster, spec) == Shape.RAYJOB:
            notes.warnings.append((("keep_failed_s",), f"Cluster {cluster} runs it as a RayJob, which keeps no pods."))
        if spec.namespace and cluster and spec.kind != build.KIND and not notes.errors:
            notes.errors += _not_theirs(spec.namespace, own_namespaces(queue, cluster, username), queue)
        if is_new:
            notes.errors += grants.errors(spec, profile, local=is_local)
            if not (spec.image or spec.build or spec.native or is_local):
                notes.blockers.append((("image_uri",), f"Name an image: queue {queue} has no default one."))
        if not notes.errors:
            spec = size_job(spec, self._site(cluster), profile, notes)
        if cluster and cluster.uses_kueue and not notes.errors:
            handover.check(spec, cluster, notes)
            if is_new and not notes.errors:
                handover.check_queue(spec, queue, cluster, username, notes)
        elif is_new and spec.demand.get(GPU) and not notes.errors:
            notes.errors += self._vague_gpus(spec, queue, cluster)
        return spec

    def _vague_gpus(self, spec: JobSpec, queue: Tenant, cluster: Cluster | None) -> list[Finding]:
        """A pod that takes any GPU might land on a limited one, uncounted."""
        tree, found = self._tree().on(cluster.name if cluster else ""), []
        limited = sorted({gpu_type(name) for node in tree.path(queue.name) for name in node.quota.maximum} - {""})
        for group in spec.groups:
            asked = group.pod.accelerator
            vague = [name for name in limited if name != asked and (not asked or satisfies(name, asked))]
            if group.pod.gpu and vague:
                how = "in its nodeSelector" if spec.native else "as its accelerator"
                message = f"Queue {queue} has a limit for {', '.join(vague)}, so name the exact type {how}."
                found.append((group.path if spec.native else (*group.path, "required_resources"), message))
        return found


def _shape_only(spec: JobSpec | None, cluster: Cluster | None) -> JobSpec | None:
    """Without what has no bearing on how it would run there."""
    if spec is None:
        return None
    env = {name: value for name, value in spec.env.items() if name == ray_nodes.OBJECT_STORE_VARIABLE}
    native = spec.native and spec.native.but(manifest={}, references=[], config_maps={})
    priority = spec.priority if cluster and cluster.uses_kueue else 0
    return spec.but(**_BLANK, env=env, native=native, priority=priority, gang=spec.gang and spec.gang.but(name=""))


def _unserved(spec: JobSpec, cluster: Cluster | None) -> list[Finding]:
    if cluster is None or cluster.is_local:
        if spec.native or spec.build:
            what = f"The kind {spec.kind}" if spec.native else "Building an image"
            return [
                (
                    ("kind",) if spec.native else ("image_uri",),
                    f"{what} needs a Kubernetes cluster, and jobs run on the portal's machine.",
                )
            ]
        return []
    shapes = {Shape.JOBS: JOB, Shape.JOBSET: JOBSET, Shape.RAYJOB: RAYJOB}
    needed = spec.native.type if spec.native else shapes[shape_on(cluster, spec)]
    if needed == JOB or needed in cluster.serves or (cluster.uses_kueue and not spec.native and needed == JOBSET):
        return []  # Kueue's own check has more to say of JobSet
    version, _, kind = needed.rpartition("/")
    others = [each.rpartition("/")[0] for each in cluster.serves if each.endswith(f"/{kind}")]
    hint = f"It serves {others[0]}." if others else "An operator would have to install its controller."
    return [(("kind",), f"Cluster {cluster} does not serve {kind} ({version}). {hint}")]


def _not_theirs(namespace: str, own: Collection[str], queue: Tenant) -> list[Finding]:
    message = f"{namespace} is not your namespace in queue {queue}. Leave it out, or use {' or '.join(sorted(own))}."
    return [] if namespace in own else [(("metadata", "namespace"), message)]


def _refusal(refusals: list[tuple[Cluster | None, Notes]], pinned: str, clusters: list[Cluster | None]) -> Notes:
    """Each cluster's first reasons. One that all share is said once."""
    if not refusals:
        names = ", ".join(each.name for each in clusters if each) or "none"
        trouble = (
            f"Its queue has no cluster “{pinned}”." if pinned else "It has no compute config for its queue's clusters."
        )
        return Notes(errors=[(("cluster",), f"{trouble} They are: {names}.")])
    by_cluster = {cluster: notes.errors or notes.blockers for cluster, notes in reversed(refusals)}
    if len({tuple(each) for each in by_cluster.values()}) == 1:
        return refusals[0][1]
    said = [
        (path, f"On {cluster}: {message}") for cluster, each in reversed(by_cluster.items()) for path, message in each
    ]
    return Notes(errors=said)

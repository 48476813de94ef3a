"""Where a job may run: its queue's clusters and node pools in their order, with its size on each."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from pydantic_core import to_jsonable_python

from jobs.clusters import kueue_queues, machines, namespaces
from jobs.clusters.checkpoint_volumes import profile_on
from jobs.clusters.connections import allowed, own_namespaces, shape_on, why_no_autoscaling
from jobs.clusters.prices import Pricer
from jobs.kinds import KINDS, build
from jobs.kinds.base import ObjectShape
from jobs.kinds.distributed import Distributed
from jobs.models import Machines, Namespace
from jobs.sizing.job_size import size_job
from jobs.sizing.namespace_policy import NamespacePolicy
from jobs.sizing.pod_sets import option, pod_sets, with_extra_workers
from jobs.spec import profile_limits, ray_nodes
from jobs.spec.manifests.supported import JOB, JOBSET, RAYJOB
from jobs.spec.model import AppliedDefaults, JobSpec, KeyMessage, Sizing
from jobs.spec.notes import Notes
from portal.core.models import Installation
from portal.text.accelerators import satisfies
from portal.text.yaml import KeyPath
from quotas.departments import store
from quotas.engine.resources import GPU, gpu_type
from quotas.engine.snapshot import Option
from quotas.engine_input import snapshots
from quotas.models import Cluster, Department

HOPELESS = "It could never start."
_RELEASE = version("jobdeck")  # another may size jobs differently
_BLANK: dict[str, Any] = {
    **dict.fromkeys(["name", "setup", "entrypoint", "client_id", "job_set", "step"], ""),
    "after": [],
    "defaults": AppliedDefaults(),
    "swept": {},
    "files": {},
    "stored_secrets": {},
    "expanded_env": [],
    "runtime_env": {},
    "timeout_s": None,
    "max_retries": 0,
    "uses_checkpoints": False,
}


@dataclass
class Route:
    options: list[Option] = field(default_factory=list)
    sizings: dict[str, Sizing] = field(default_factory=dict)  # by cluster
    cluster: Cluster | None = None  # the first that is open, for which `sizing` and the warnings are
    sizing: Sizing | None = None
    notes: Notes = field(default_factory=Notes)  # it has errors or blockers only when there is nowhere to go


class Router:
    """It reads the settings once, so it serves one request or one admission pass."""

    def __init__(self, *, refuses_hopeless: bool = True) -> None:
        self.refuses_hopeless = refuses_hopeless
        self.clusters = list(Cluster.objects.registered())
        self._hardware_of, self._tree = cache(machines.hardware_of), cache(store.load_tree)
        self._policy = cache(lambda cluster, name: namespaces.record_of(cluster, name).policy)
        self._kueue_setup = cache(kueue_queues.setup_of)
        self._empty_snapshot, self.pricer = cache(snapshots.EmptySnapshot), Pricer()
        self._routes: dict[tuple[object, ...], Route] = {}
        self.profile = cache(lambda queue: queue.profile)
        installation = cache(Installation.current)
        self.profile_on = cache(lambda cluster, queue: profile_on(cluster, queue, self.profile(queue), installation))
        self.signature = cache(self._signature)

    def clusters_of(self, queue: Department) -> list[Cluster]:
        return allowed(self.profile(queue), self.clusters)

    def _signature(self, queue: Department) -> str:
        """It changes when the queue's waiting jobs may have other options."""
        clusters = self.clusters_of(queue)
        settings: list[object] = [
            _RELEASE,
            queue.settings_from.pod_profile,
            *(self._hardware[each.pk] for each in clusters),
        ]
        settings += self.pricer.budget_signature(queue, clusters)
        return hashlib.sha256(json.dumps(to_jsonable_python(settings), sort_keys=True).encode()).hexdigest()[:16]

    @cached_property
    def _hardware(self) -> dict[int, list[object]]:
        rows = {row[0]: row for row in Machines.objects.values_list("cluster", "policy", "source", "nodes")}
        found = dict[int, list[object]]()
        ranges = Namespace.objects.filter(read__has_key="limit_ranges").order_by("name")
        limit_ranges = list(ranges.values_list("cluster", "name", "read__limit_ranges"))
        for each in self.clusters:
            _, *sizing, nodes = rows.get(each.pk, (None, None))
            settings: list[object] = [each.name, each.admission, each.shape, each.serves, each.default_namespace]
            settings += [each.state == Cluster.State.OPEN]  # a job leaves its checkpoint only if it must
            settings += [row for row in limit_ranges if row[0] == each.pk]
            found[each.pk] = [*settings, *sizing, None if each.autoscales else nodes]
        return found

    def route(self, specs: Callable[[str], JobSpec | None], queue: Department, username: str, *, is_new: bool) -> Route:
        """`specs` gives the job by cluster name. A new job is also held to what would otherwise only make it wait."""
        clusters = list[Cluster | None](self.clusters_of(queue)) or [None]
        given = ((specs(each.name if each else ""), each) for each in clusters)
        shapes = [spec and _shape_only(self._with_defaults(spec, queue, each, username), each) for spec, each in given]
        key = (queue.pk, username, is_new, *(each and each.model_dump_json() for each in shapes))
        if key not in self._routes:  # the jobs of a sweep are mostly alike
            self._routes[key] = self._route(list(zip(clusters, shapes, strict=True)), queue, username, is_new)
        return self._routes[key]

    def _with_defaults(self, spec: JobSpec, queue: Department, cluster: Cluster | None, username: str) -> JobSpec:
        return self.policy_for(spec, queue, cluster, username).with_defaults(spec) if spec.manifest else spec

    def policy_for(self, spec: JobSpec, queue: Department, cluster: Cluster | None, username: str) -> NamespacePolicy:
        """Of the namespace that it would run in."""
        if cluster is None or cluster.is_local:
            return NamespacePolicy()
        return self._policy(cluster, self._namespace(spec, queue, cluster, username))

    def _namespace(self, spec: JobSpec, queue: Department, cluster: Cluster, username: str) -> str:
        name = spec.namespace or self.profile(queue).namespace_of(username) or cluster.default_namespace
        if cluster.uses_kueue:
            place = kueue_queues.destination(self._kueue_setup(cluster), queue, username, spec.priority, spec.namespace)
            name = place.namespace if place else name
        return name

    def _route(
        self, specs: list[tuple[Cluster | None, JobSpec | None]], queue: Department, username: str, is_new: bool
    ) -> Route:
        route, refusals = Route(), list[tuple[Cluster | None, Notes]]()
        grown = defaultdict[KeyPath, list[Option]](list)  # by group, with one more worker of it
        pinned = next((spec.resume.cluster if spec.resume else spec.cluster for _, spec in specs if spec), "")
        for cluster, spec in specs:
            if spec is None or (pinned and (cluster is None or cluster.name != pinned)):
                continue
            for pool in self._pools(spec, queue, cluster):
                notes, profile = Notes(), self.profile(queue).in_pool(pool)
                sized = self._fit(spec, queue, cluster, pool, username, notes, is_new)
                if notes.errors or notes.blockers:
                    refusals.append((cluster, notes))
                    continue
                if not route.sizing or (_is_open(cluster) and not _is_open(route.cluster)):
                    route.cluster, route.notes, route.sizing = cluster, notes, sized.sizing
                if cluster:
                    route.options.append(option(cluster.name, pod_sets(sized, profile), pool))
                    route.sizings[cluster.name] = sized.sizing
                    for group in (each for each in sized.groups if sized.autoscales and each.count > each.min_count):
                        grown[group.path].append(
                            option(cluster.name, with_extra_workers(sized, profile, [group]), pool)
                        )
        if not route.sizing:
            route.notes = _refusal(refusals, pinned, [cluster for cluster, _ in specs])
        elif is_new:
            if not _is_open(route.cluster):
                for cluster, notes in [each for each in refusals if _is_open(each[0])][:1]:
                    path, why = (notes.errors or notes.blockers)[0]
                    route.notes.warn(path, f"It waits for {route.cluster}, which is drained. On {cluster}: {why}")
            may_borrow = all(spec.may_borrow for _, spec in specs if spec)
            if self.refuses_hopeless and (why := self.why_never(queue, route.options, may_borrow)):
                route.notes.error((), f"{why} {HOPELESS}")
            for path, options in grown.items():
                if why := self.why_never(queue, options, may_borrow):
                    route.notes.warn(path, f"This group could never grow. {why}")
        return route

    def why_never(self, queue: Department, options: list[Option], may_borrow: bool) -> str:
        """Blank if it could start some day, or if that is for Kueue to say."""
        names = {each.cluster for each in options}
        if not options or any(each.uses_kueue for each in self.clusters if each.name in names):
            return ""
        return self._empty_snapshot().why_never(queue, options, may_borrow)

    def _pools(self, spec: JobSpec, queue: Department, cluster: Cluster | None) -> list[str]:
        """Kueue's flavors do the same job where it admits."""
        has_choice = not all(group.asked.node_pool for group in spec.groups)
        overflow = self.profile(queue).overflow if has_choice and cluster and not cluster.is_local else []
        return overflow[: 1 if cluster and cluster.uses_kueue else None] or [""]

    def _fit(
        self,
        spec: JobSpec,
        queue: Department,
        cluster: Cluster | None,
        pool: str,
        username: str,
        notes: Notes,
        is_new: bool,
    ) -> JobSpec:
        profile, is_local = self.profile_on(cluster, queue).in_pool(pool), cluster is None or cluster.is_local
        notes.errors += _unserved(spec, cluster)
        if spec.keep_failed_s and cluster and shape_on(cluster, spec) == ObjectShape.RAYJOB:
            notes.warn(("keep_failed_s",), f"Cluster {cluster} runs it as a RayJob, which keeps no pods.")
        if spec.namespace and cluster and spec.kind != build.KIND and not notes.errors:
            notes.errors += _not_theirs(spec.namespace, own_namespaces(queue, cluster, username), queue)
        if (resume := spec.resume) and cluster and resume.namespace:
            here = self._namespace(spec, queue, cluster, username)
            elsewhere = f"The checkpoint of job {resume.job} is in namespace {resume.namespace}, and not in {here}."
            notes.errors += [((), elsewhere)] * (here != resume.namespace)
        if is_new:
            notes.errors += profile_limits.errors(spec, profile, local=is_local)
            if not (spec.image or spec.build or spec.manifest or is_local):
                notes.block(("image_uri",), f"Name an image: queue {queue} has no default one.")
        if not notes.errors:
            why_fixed = why_no_autoscaling(cluster)
            spec = size_job(spec, self._hardware_of(cluster), profile, notes, why_fixed)
            if why_fixed and spec.kind == "ray" and spec.is_elastic:
                size = (
                    "its smallest size" if cluster and cluster.uses_kueue else "the largest size that fits at its start"
                )
                notes.warn(("compute_config",), f"{why_fixed} Each group keeps {size}.")
        if not notes.errors:
            notes.errors += self.policy_for(spec, queue, cluster, username).errors(spec)
            notes.errors += self.pricer.budget_errors(spec, queue, cluster)
        if cluster and cluster.uses_kueue and not notes.errors:
            kueue_queues.check(spec, cluster, notes)
            if is_new and not notes.errors:
                kueue_queues.check_queue(spec, queue, cluster, username, notes)
        elif is_new and spec.demand.get(GPU) and not notes.errors:
            notes.errors += self._vague_gpus(spec, queue, cluster)
        return spec

    def _vague_gpus(self, spec: JobSpec, queue: Department, cluster: Cluster | None) -> list[KeyMessage]:
        """A pod that takes any GPU might land on a limited one, uncounted."""
        tree, found = self._tree().on(cluster.name if cluster else ""), []
        limited = sorted(
            {gpu_type(name) for department in tree.path(queue.name) for name in department.quota.maximum} - {""}
        )
        for group in spec.groups:
            asked = group.pod.accelerator
            vague = [name for name in limited if name != asked and (not asked or satisfies(name, asked))]
            if group.pod.gpu and vague:
                how = "in its nodeSelector" if spec.manifest else "as its accelerator"
                message = f"Queue {queue} has a limit for {', '.join(vague)}, so name the exact type {how}."
                found.append((group.path if spec.manifest else (*group.path, "required_resources"), message))
        return found


def _is_open(cluster: Cluster | None) -> bool:
    return cluster is None or cluster.state == Cluster.State.OPEN


def _shape_only(spec: JobSpec, cluster: Cluster | None) -> JobSpec:
    """Without what has no bearing on how it would run there."""
    env = {name: value for name, value in spec.env.items() if name == ray_nodes.OBJECT_STORE_VARIABLE}
    manifest = spec.manifest and spec.manifest.but(body={}, references=[], config_maps={})
    priority = spec.priority if cluster and cluster.uses_kueue else 0
    return spec.but(**_BLANK, env=env, manifest=manifest, priority=priority, gang=spec.gang and spec.gang.but(name=""))


def _unserved(spec: JobSpec, cluster: Cluster | None) -> list[KeyMessage]:
    if cluster is None or cluster.is_local:
        why = "needs a Kubernetes cluster, and jobs run on the portal's machine."
        if spec.manifest or (isinstance(own := KINDS[spec.kind], Distributed) and own.needs_cluster):
            return [(("kind",), f"The kind {spec.kind} {why}")]
        return [(("image_uri",), f"Building an image {why}")] if spec.build else []
    shapes = {ObjectShape.JOBS: JOB, ObjectShape.JOBSET: JOBSET, ObjectShape.RAYJOB: RAYJOB}
    needed = spec.manifest.type if spec.manifest else shapes[shape_on(cluster, spec)]
    if needed == JOB or needed in cluster.serves or (cluster.uses_kueue and not spec.manifest and needed == JOBSET):
        return []  # Kueue's own check has more to say of JobSet
    version, _, kind = needed.rpartition("/")
    others = [each.rpartition("/")[0] for each in cluster.serves if each.endswith(f"/{kind}")]
    hint = f"It serves {others[0]}." if others else "An operator would have to install its controller."
    return [(("kind",), f"Cluster {cluster} does not serve {kind} ({version}). {hint}")]


def _not_theirs(namespace: str, own: Collection[str], queue: Department) -> list[KeyMessage]:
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

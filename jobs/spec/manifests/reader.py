"""From a Kubernetes manifest, and the objects beside it in its file, to the job description."""

from collections.abc import Sequence

from pydantic import ValidationError

from jobdeck.errors import Problem
from jobs.spec import schema
from jobs.spec.manifests import fields, pod_fields
from jobs.spec.manifests.base import ManifestKind, Pods
from jobs.spec.manifests.fields import Object, Reading, alike, at, left_out, text, texts
from jobs.spec.manifests.supported import MANIFEST_KINDS
from jobs.spec.model import DEFAULT_GRACE_PERIOD_S, Asked, Group, JobSpec, Manifest, Placement, Shape
from jobs.spec.notes import Notes
from portal.text import names
from portal.text.accelerators import KNOWN_LABELS, canonical
from portal.text.quantities import MAX_BYTES, MAX_MILLICORES
from portal.text.terminal import clean_message
from portal.text.validation import findings
from portal.text.yaml import Document
from quotas.engine.resources import CPU, GPU, MEMORY, PODS
from quotas.formats.kueue.objects import QUEUE_LABEL
from quotas.formats.pods import pod_demand

CONFIG_MAP, PRIORITY_CLASS = "v1/ConfigMap", "scheduling.k8s.io/v1/PriorityClass"
_OF_QUOTAS = ("Queue", "ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor", "ElasticQuotaTree")
_METADATA = {
    **alike(text, "name generateName"),
    "namespace": names.check_namespace,
    "labels": pod_fields.LABELS,
    "annotations": pod_fields.ANNOTATIONS,
    **alike(left_out(), "creationTimestamp generation managedFields resourceVersion uid"),
}
_ENVELOPE = {**alike(text, "apiVersion kind"), "metadata": _METADATA, "status": left_out()}
_OTHER_TYPES = {
    CONFIG_MAP: {**_ENVELOPE, **alike(texts, "data binaryData"), "immutable": fields.flag},
    PRIORITY_CLASS: {
        **_ENVELOPE,
        "value": fields.whole,
        **alike(left_out(), "description globalDefault preemptionPolicy"),
    },
}


def is_manifest(document: Document) -> bool:
    return isinstance(document.data, dict) and "apiVersion" in document.data


def type_of(document: Document) -> str:
    return f"{document.data['apiVersion']}/{document.data.get('kind')}"


class OtherObjects:
    """The file's other objects."""

    def __init__(self, documents: Sequence[Document] = ()) -> None:
        self.config_maps: dict[str, Object] = {}
        self.priorities: dict[str, int] = {}
        self.refusals: list[Problem] = []
        self._unused: dict[tuple[str, str], Document] = {}
        for document in documents:
            if type_of(document) not in _OTHER_TYPES:
                self.refusals.append(document.problem(("kind",), _say_unknown(document)))
                continue
            reading = Reading(Notes())
            found = reading.read(_OTHER_TYPES[type_of(document)], document.data, ())
            name, wrong = found.get("metadata", {}).get("name"), reading.notes.errors + reading.notes.blockers
            if wrong or not name:
                raise document.errors(wrong or [(("metadata",), "It needs a name.")])
            if type_of(document) == CONFIG_MAP:
                self.config_maps[name] = {key: found[key] for key in ("data", "binaryData") if key in found}
            else:
                self.priorities[name] = found.get("value", 0)
            self._unused[type_of(document), name] = document

    def mark_used(self, kind: str, name: str) -> None:
        self._unused.pop((kind, name), None)

    def unused(self) -> list[Problem]:
        message = "No job in the file uses {}, so it is left out."
        return [each.problem(("kind",), message.format(name)) for (_, name), each in self._unused.items()]


def _say_unknown(document: Document) -> str:
    kind, metadata = str(document.data.get("kind") or "object without a kind"), document.data.get("metadata")
    if similar := [each for each in MANIFEST_KINDS.values() if each.name.lower() == kind.lower()]:
        readable = " or ".join(f"kind: {each.name} with apiVersion: {each.api_version}" for each in similar)
        return f"A {kind} of {document.data['apiVersion']} cannot be submitted. Change it to {readable}."
    name = f" {metadata['name']}" if isinstance(metadata, dict) and metadata.get("name") else ""
    if kind in _OF_QUOTAS:
        return f"The {kind}{name} cannot be submitted. An operator imports a queue file under Settings, Departments."
    kinds = ", ".join(dict.fromkeys(each.name for each in MANIFEST_KINDS.values()))
    return f"The {kind}{name} cannot be submitted. Jobdeck runs {kinds}, with their ConfigMaps and PriorityClass."


def read_manifest(document: Document, others: OtherObjects, notes: Notes) -> JobSpec | None:
    """None when it is too wrong to describe a job; `notes` then has the errors."""
    kind, data = MANIFEST_KINDS[type_of(document)], dict(document.data)
    try:
        options = schema.OptionsSection.model_validate(
            {key: data.pop(key, None) for key in schema.OptionsSection.model_fields}
        )
    except ValidationError as error:
        notes.errors += findings(error)
        return None
    data, labelled_queue = _without_queue_name(data)
    if labelled_queue and not options.queue:
        document.origins[("queue",)] = ("metadata", "labels", QUEUE_LABEL)
    reading = Reading(notes)
    manifest = {"metadata": {}} | reading.read({**_ENVELOPE, "spec": kind.spec_fields}, data, ())
    found = None if notes.errors else _pods(kind, manifest, notes)
    if found is None:
        return None

    references, config_maps, priorities = [], {}, []
    for reference in reading.references:
        name = at(manifest, reference.path)
        if reference.kind == "priority class" and name in others.priorities:
            priorities.append(others.priorities[name])
            others.mark_used(PRIORITY_CLASS, name)
            del at(manifest, reference.path[:-1])[reference.path[-1]]
            continue
        if reference.kind == "config map" and name in others.config_maps:
            config_maps[name] = others.config_maps[name]
            others.mark_used(CONFIG_MAP, name)
        references.append(reference)

    metadata, limit = manifest["metadata"], schema.MAX_PRIORITY
    given_name = metadata.get("name") or metadata.get("generateName", "").rstrip("-") or kind.name
    priority = options.priority if "priority" in options.model_fields_set else max(priorities, default=0)
    return JobSpec(
        name=options.name or clean_message(given_name, limit=200),
        queue=options.queue or labelled_queue,
        cluster=options.cluster,
        job_set=options.job_set,
        priority=max(-limit, min(limit, priority)),
        may_borrow=options.borrow,
        max_retries=options.max_retries if "max_retries" in options.model_fields_set else 0,  # its controller retries
        timeout_s=options.timeout_s,
        kind=kind.name,
        namespace=metadata.pop("namespace", ""),
        entrypoint="",
        image=found[0].pod["containers"][0].get("image", ""),
        grace_period_s=_grace_period(found, notes),
        groups=[_group(each) for each in found],
        manifest=Manifest(type=kind.type, body=manifest, references=references, config_maps=config_maps),
    )


def _without_queue_name(data: Object) -> tuple[Object, str]:
    """Kueue's users name their queue in a label. Jobdeck sets that label itself where Kueue admits."""
    metadata, name = data.get("metadata"), ""
    if not isinstance(metadata, dict):
        return data, name
    for part in ("annotations", "labels"):  # Kueue once read an annotation, and prefers the label
        if isinstance(given := metadata.get(part), dict) and isinstance(given.get(QUEUE_LABEL), str):
            name = clean_message(given[QUEUE_LABEL], limit=200)
            metadata = metadata | {part: {key: value for key, value in given.items() if key != QUEUE_LABEL}}
    return data | {"metadata": metadata}, name


def _pods(kind: ManifestKind, manifest: Object, notes: Notes) -> list[Pods] | None:
    try:
        every = list(kind.pods(manifest, notes))
        demands = [pod_demand(each.pod) for each in every]
        if empty := [each for each in every if not each.pod["containers"]]:
            raise KeyError(f"containers in {empty[0].name}")
    except (KeyError, IndexError) as error:
        lacking = error.args[0] if isinstance(error, KeyError) else "containers"
        # What was refused, such as a clusterSelector, is often why.
        notes.errors += notes.blockers or [(("spec",), f"The {kind.name} lacks {lacking}, so its pods are unknown.")]
        return None
    except (ValueError, RecursionError) as error:
        notes.error(("spec",), str(error) if isinstance(error, ValueError) else "It is nested too deeply.")
        return None
    for group, demand in zip(every, demands, strict=True):
        if group.name in [each.name for each in every[: every.index(group)]]:
            notes.error(group.path, f"Another group is named {group.name}.")
        if demand.get(CPU, 0) > MAX_MILLICORES or max(demand.values()) > MAX_BYTES:
            notes.error(group.path, "These pods ask for more than any cluster has.")
        if group.count and not (demand.get(CPU) or demand.get(MEMORY)):
            message = "These pods request no CPU or memory, so only their namespace's defaults are held for them."
            notes.warn(group.path, message)
    if not 1 <= (size := sum(each.count for each in every)) <= schema.MAX_PODS:
        notes.error(("spec",), f"A job has 1 to {schema.MAX_PODS:,} pods; this one has {size:,}.")
    return None if notes.errors else [each for each in every if each.count]


def _grace_period(found: list[Pods], notes: Notes) -> int:
    periods = [each.pod.get("terminationGracePeriodSeconds", DEFAULT_GRACE_PERIOD_S) for each in found]
    for group, seconds in zip(found, periods, strict=True):
        if seconds > schema.MAX_GRACE_PERIOD_S:
            notes.block(group.path, schema.GRACE_PERIOD_LIMIT)
    return int(max(periods))


def _group(found: Pods) -> Group:
    demand, selector = pod_demand(found.pod), found.pod.get("nodeSelector", {})
    cpu, memory, gpu, _ = (demand.pop(key, 0) for key in (CPU, MEMORY, GPU, PODS))
    required = found.pod.get("affinity", {}).get("nodeAffinity", {}).get(pod_fields.REQUIRED, {})
    # Admission's estimate of the nodes knows only "In", and takes the rest to hold anywhere.
    terms = [
        {each.get("key", ""): each.get("values", []) for each in expressions if each.get("operator") == "In"}
        for expressions in (term.get("matchExpressions", []) for term in required.get("nodeSelectorTerms", []))
    ]
    accelerator = next((canonical(selector[key]) for key in KNOWN_LABELS if key in selector and gpu), "")
    return Group(
        name=clean_message(found.name, limit=63),
        role="head" if found.is_head else "worker",
        written_at=found.path,
        count=found.count,
        min_count=found.count if found.least is None else max(1, found.least),
        asked=Asked(node_labels=selector),
        pod=Shape(cpu=cpu, memory=memory, gpu=gpu, accelerator=accelerator, extended=demand),
        placement=Placement(any_of=terms, tolerations=found.pod.get("tolerations", [])),
    )

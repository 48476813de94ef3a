"""Armada's submit files. Each of their jobs is one pod, and is rewritten as a Job."""

import copy
import itertools
from collections import defaultdict
from dataclasses import dataclass

from jobs.spec.manifests import fields
from jobs.spec.manifests.fields import Object, Reading, alike, anything, left_out, refused, text
from jobs.spec.model import Gang, JobSpec
from jobs.spec.notes import Notes
from jobs.spec.schema import MAX_PRIORITY
from portal.text.yaml import Document, KeyPath

_GANG = "armadaproject.io/gang"
_POD: KeyPath = ("spec", "template", "spec")
_EXPOSED = refused("Jobdeck does not expose a job's ports.")


def _client_id(value: str) -> str:
    if len(value) > 100:
        raise ValueError("A clientId has at most 100 characters.")
    return value


def _priority(value: str) -> float:
    return float(max(-MAX_PRIORITY, min(MAX_PRIORITY, fields.number(value))))


_JOB = {
    **alike(anything, "podSpec labels annotations requiredNodeLabels namespace"),
    **alike(_EXPOSED, "ingress services"),
    **alike(left_out("Jobdeck does not use this key."), "scheduler externalJobUri"),
    "podSpecs": [anything],
    "priority": _priority,
    "clientId": _client_id,
}
_FILE = {**alike(text, "queue jobSetId"), **alike(fields.count, "numBatches batchSize"), "randomClientId": fields.flag}


def is_submit_file(document: Document) -> bool:
    keys = document.data.keys() if isinstance(document.data, dict) else set()
    return bool({"jobs", "jobSetId", "podSpec", "podSpecs"} & keys) and not {"entrypoint", "apiVersion"} & keys


def is_test_suites(document: Document) -> bool:
    """What Armada's own test suite expects, in a second document."""
    return isinstance(document.data, dict) and "expectedEvents" in document.data


@dataclass
class ArmadaJob:
    document: Document  # a Job, whose problems point into the submit file
    notes: Notes
    priority: float
    client_id: str
    batch: int
    annotations: Object

    @property
    def gang_id(self) -> str:
        is_alone = self.annotations.get(f"{_GANG}Cardinality") == "1"
        return "" if is_alone else str(self.annotations.get(f"{_GANG}Id") or "")

    def finish(self, spec: JobSpec, *, keeps_priority: bool) -> JobSpec:
        # Armada runs the lower number first.
        gang, priority = None, float(spec.priority) if keeps_priority else -self.priority
        if self.gang_id:
            label = self.annotations.get(f"{_GANG}NodeUniformityLabel") or ""
            gang = Gang(name=f"{self.batch}:{self.gang_id}", uniform_label=label)
        assert spec.manifest
        return spec.but(
            priority=int(priority) if priority.is_integer() else priority,
            client_id=self.client_id,
            gang=gang,
            manifest=spec.manifest.but(is_from_armada=True),
        )


def variables(job_id: str, spec: JobSpec, annotations: Object) -> dict[str, str]:
    """Those that Armada gives a job's containers."""
    known = {"JOB_ID": job_id, "QUEUE": spec.queue, "JOB_SET_ID": spec.job_set}
    of_gang = {"ID": "Id", "CARDINALITY": "Cardinality", "NODE_UNIFORMITY_LABEL_NAME": "NodeUniformityLabel"}
    known |= {f"GANG_{name}": annotations.get(_GANG + key, "") for name, key in of_gang.items()}
    return {f"ARMADA_{name}": value for name, value in known.items() if value}


def entries(file: Document, most: int) -> list[ArmadaJob]:
    is_flat, notes = "jobs" not in file.data, Notes()
    settings = Reading(notes).read(_FILE | (_JOB if is_flat else {"jobs": [_JOB]}), file.data, ())
    jobs = [settings] if is_flat else settings.get("jobs") or []
    batches, size = settings.get("numBatches", 1), settings.get("batchSize", 1)
    if not (notes.errors or 1 <= len(jobs) * batches * size <= most):
        notes.error(("jobs",), f"A submit file holds 1 to {most:,} jobs.")
    if notes.errors:
        raise file.errors(notes.errors)
    found = []
    for batch, _, (position, job) in itertools.product(range(batches), range(size), enumerate(jobs)):
        path: KeyPath = () if is_flat else ("jobs", position)
        own = Notes()
        document = _as_job(file, path, copy.deepcopy(job), settings, own)
        annotations = job["annotations"] if isinstance(job.get("annotations"), dict) else {}
        client_id = "" if settings.get("randomClientId") else job.get("clientId", "")
        found.append(ArmadaJob(document, own, job.get("priority", 0.0), client_id, batch, annotations))
    found[0].notes.blockers += notes.blockers
    found[0].notes.warnings += notes.warnings
    _check_gangs(found)
    return found


def _as_job(file: Document, path: KeyPath, job: Object, settings: Object, notes: Notes) -> Document:
    pods = [*job.get("podSpecs", []), *([job["podSpec"]] if "podSpec" in job else [])]
    if len(pods) != 1 or not isinstance(pods[0], dict):
        raise file.error(path or ("podSpec",), "An Armada job has exactly one pod, under podSpec.")
    pod = {"restartPolicy": "Never"} | pods[0]
    if str(pod.get("priorityClassName")).startswith("armada-"):
        del pod["priorityClassName"]
        notes.warn((*_POD, "priorityClassName"), "Not used: any job of a queue that borrows may be evicted.")
    if job.get("requiredNodeLabels"):
        pod["nodeSelector"] = pod.get("nodeSelector") or job["requiredNodeLabels"]
    first = next(iter(pod["containers"]), None) if isinstance(pod.get("containers"), list) else None
    metadata = {"name": first.get("name") if isinstance(first, dict) else None, "namespace": job.get("namespace")}
    template = {"metadata": {key: job.get(key) for key in ("labels", "annotations")}, "spec": pod}
    data: Object = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}
    data |= {"spec": {"backoffLimit": "0", "template": template}}
    data |= {"queue": settings.get("queue"), "job_set": settings.get("jobSetId")}
    origins: dict[KeyPath, KeyPath] = {
        _POD: (*path, "podSpec") if "podSpec" in job else (*path, "podSpecs", 0),
        ("spec", "template", "metadata"): path,
        ("spec", "template"): path,
        ("spec",): path,
        ("metadata",): path,
        ("job_set",): ("jobSetId",),
    }
    return Document(data, file.lines, origins=origins)


def _check_gangs(found: list[ArmadaJob]) -> None:
    gangs = defaultdict(list)
    for entry in found:
        if entry.gang_id:
            gangs[entry.batch, entry.gang_id].append(entry)
    for (_, name), members in gangs.items():
        place = ("spec", "template", "metadata", "annotations")
        if any(each.annotations.get(f"{_GANG}Cardinality") != str(len(members)) for each in members):
            message = f"Gang {name} has {len(members)} jobs in this file, so each needs that as its gangCardinality."
            members[0].notes.block(place, message)
        if len({str(each.annotations.get(f"{_GANG}NodeUniformityLabel")) for each in members}) > 1:
            members[0].notes.block(place, f"The jobs of gang {name} differ in gangNodeUniformityLabel.")

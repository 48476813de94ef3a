"""The pods that a Kubernetes Job or a KubeRay RayJob would have, with what their controllers add."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jobs.spec.model import Asked, Group, Shape
from portal.text.problems import InputError
from portal.text.yaml import Document
from quotas.engine.resources import CPU, GPU, MEMORY, PODS
from quotas.formats.pods import pod_demand

Object = Mapping[str, Any]

# KubeRay's defaults.
_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}


def is_manifest(document: Document) -> bool:
    return isinstance(document.data, dict) and "apiVersion" in document.data


def read_groups(document: Document) -> list[Group]:
    kind = str(document.data.get("kind"))
    if kind not in READERS:
        raise InputError(
            document.problem(
                ("kind",), f"The pods of a {kind} cannot be counted. Those of a {' or a '.join(READERS)} can."
            )
        )
    try:
        return list(READERS[kind](document.data["spec"]))
    except KeyError as error:
        raise InputError(
            document.problem(("spec",), f"The {kind} lacks {error.args[0]}, so its pods are unknown.")
        ) from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(document.problem(("spec",), f"This is not a well-formed {kind}: {error}")) from None


def _job(spec: Object) -> Iterator[Group]:
    parallelism = int(spec.get("parallelism") or 1)
    yield _group("main", spec["template"]["spec"], min(parallelism, int(spec.get("completions") or parallelism)))


def _ray_job(spec: Object) -> Iterator[Group]:
    cluster, mode = spec["rayClusterSpec"], spec.get("submissionMode") or "K8sJobMode"
    head = cluster["headGroupSpec"]["template"]["spec"]
    autoscales = str(cluster.get("enableInTreeAutoscaling")).lower() == "true"
    added = [_SUBMITTER] if mode == "SidecarMode" else []
    if autoscales:
        added.append({"resources": (cluster.get("autoscalerOptions") or {}).get("resources") or _AUTOSCALER})
    yield _group("head", {**head, "containers": [*head["containers"], *added]}, 1).but(role="head")
    for group in cluster.get("workerGroupSpecs") or []:
        least, hosts = int(group.get("minReplicas") or 0), int(group.get("numOfHosts") or 1)
        count = max(least, int(group.get("replicas") or 0))
        most = max(count, int(group.get("maxReplicas") or 0)) if autoscales else count
        yield _group(group["groupName"], group["template"]["spec"], count * hosts).but(count=most * hosts)
    if mode == "K8sJobMode":
        yield _group(
            "submitter", (spec.get("submitterPodTemplate") or {}).get("spec") or {"containers": [_SUBMITTER]}, 1
        )


READERS: dict[str, Callable[[Object], Iterator[Group]]] = {"Job": _job, "RayJob": _ray_job}


def _group(name: str, pod_spec: Object, count: int) -> Group:
    demand = pod_demand(pod_spec)
    cpu, memory, gpu, _ = (demand.pop(key, 0) for key in (CPU, MEMORY, GPU, PODS))
    pod = Shape(cpu=cpu, memory=memory, gpu=gpu, extended=demand)
    return Group(name=name, role="worker", count=count, min_count=count, asked=Asked(), pod=pod)

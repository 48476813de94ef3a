"""What pods use: from metrics-server or, where there is none, from their nodes' kubelets."""

import contextlib
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jobs.backends.base import BackendError, Readings, Unavailable, Unreachable
from jobs.backends.kubernetes.api import Api, Forbidden
from jobs.kinds.output_sidecar import NAME as SIDECAR
from portal.text.quantities import parse_quantity
from quotas.engine.resources import CPU, MEMORY

MOST_KUBELETS = 200
READ_SECONDS = 5


def measure(api: Api, selector: str, namespaces: Collection[str], nodes: Collection[str]) -> Readings:
    try:
        paths = [f"/apis/metrics.k8s.io/v1beta1/namespaces/{each}/pods" for each in namespaces]
        lists = [api.call("GET", path, {"labelSelector": selector}, read_seconds=READ_SECONDS) for path in paths]
        return read_pod_metrics([pod for each in lists for pod in each["items"]])
    except Unreachable:
        raise
    except BackendError:
        return _ask_kubelets(api, nodes)


def read_pod_metrics(pods: list[Any]) -> Readings:
    return {
        (pod["metadata"]["namespace"], pod["metadata"]["name"]): {
            name: float(
                sum(parse_quantity(each["usage"][name]) for each in pod["containers"] if each.get("name") != SIDECAR)
            )
            * factor
            for name, factor in ((CPU, 1000), (MEMORY, 1))
        }
        for pod in pods
    }


def _ask_kubelets(api: Api, nodes: Collection[str]) -> Readings:
    def pods_of(node: str) -> list[Any]:
        try:
            path, query = f"/api/v1/nodes/{node}/proxy/stats/summary", {"only_cpu_and_memory": "true"}
            return list(api.call("GET", path, query, read_seconds=READ_SECONDS).get("pods") or [])
        except Forbidden:
            raise Unavailable("The portal may read neither metrics-server nor the kubelets.") from None
        except BackendError:  # one node that is down hides no other
            return []

    if len(nodes) > MOST_KUBELETS:
        raise Unavailable(f"With jobs on more than {MOST_KUBELETS} nodes, this takes metrics-server.")
    readings: Readings = {}
    with ThreadPoolExecutor(8) as pool:
        for pod in (pod for pods in pool.map(pods_of, nodes) for pod in pods):
            with contextlib.suppress(KeyError):  # a pod that has only just started has no figures, or zeros
                amounts = _used(pod)
                for sidecar in (each for each in pod.get("containers") or [] if each["name"] == SIDECAR):
                    amounts = {name: max(0, amounts[name] - own) for name, own in _used(sidecar).items()}
                if amounts[MEMORY]:
                    readings[pod["podRef"]["namespace"], pod["podRef"]["name"]] = amounts
    return readings


def _used(stats: Any) -> dict[str, float]:
    return {CPU: stats["cpu"]["usageNanoCores"] / 10**6, MEMORY: stats["memory"]["workingSetBytes"]}

"""How busy pods keep their GPUs, from a Prometheus that has the metrics of NVIDIA's DCGM exporter."""

import math
from urllib.parse import urlsplit, urlunsplit

import urllib3

from jobs.backends.base import Readings, Unavailable
from quotas.engine.resources import GPU

# A scrape that sets `pod` to the exporter's own renames the job's to `exported_pod`.
QUERY = "sum by (namespace, pod, exported_namespace, exported_pod) (DCGM_FI_DEV_GPU_UTIL)"


def measure_gpus(address: str) -> Readings:
    parts = urlsplit(address)
    url = urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/api/v1/query"))
    try:
        answer = urllib3.request("GET", url, fields={"query": QUERY}, timeout=5, retries=False)
    except urllib3.exceptions.HTTPError:
        raise Unavailable("Prometheus does not answer.") from None
    try:
        found = [(each["metric"], float(each["value"][1])) for each in answer.json()["data"]["result"]]
    except (ValueError, LookupError, TypeError):
        raise Unavailable(f"Prometheus gave no metrics (status {answer.status}).") from None
    readings: Readings = {}
    for labels, percent in found:
        namespace, pod = (labels.get(f"exported_{name}") or labels.get(name, "") for name in ("namespace", "pod"))
        if math.isfinite(percent):
            readings[namespace, pod] = {GPU: percent / 100}
    return readings

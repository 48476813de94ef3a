"""Runs in the head of a Ray job that autoscales, on the image's own Python, from 3.8.

    ray_reporter.py RAY_TEMP_DIR

Only Ray's GCS knows which nodes are idle, and only it can drain one. The portal cannot reach it, so the two talk
through files in a folder: the portal takes the report from there, and leaves a file for each worker to be drained.
"""

from __future__ import annotations

import importlib
import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

FOLDER, REPORT = "autoscaler", "report.json"
IDLE, EVICTED = "idle", "evicted"  # as in worker-3.idle. The latter holds its grace period in seconds.
PAUSE_SECONDS = 0.5
RPC_SECONDS = 10
MOST_SHAPES = 1000
DRAIN_SECONDS = 5  # until the other nodes have heard that one was drained
_REQUEST_KEY = b"autoscaler_resource_request"  # where `request_resources` writes
_IN = 1  # of Ray's operators for labels; the other is “not in”


def read_bundle(request: Any, count: int = 1) -> dict[str, Any]:
    rules = [rule for each in getattr(request, "label_selectors", [])[:1] for rule in each.label_constraints]
    selector = [[rule.label_key, rule.operator == _IN, list(rule.label_values)] for rule in rules]
    return {"resources": dict(request.resources_bundle), "selector": selector, "count": count}


def read_placement_group(gang: Any) -> dict[str, Any]:
    selectors = getattr(gang, "bundle_selectors", [])
    requests = selectors[0].resource_requests if selectors else gang.requests
    rules = [rule for each in requests for rule in each.placement_constraints]
    return {
        "bundles": [read_bundle(each) for each in requests],
        "is_strict_spread": any(rule.HasField("anti_affinity") for rule in rules),
        "is_strict_pack": any(rule.HasField("affinity") for rule in rules),
    }


def read_node(node: Any, status: str) -> dict[str, Any]:
    return {
        "pod": node.instance_id,
        "group": node.ray_node_type_name,
        "status": status,
        "idle_s": node.idle_duration_ms / 1000,
        "total": dict(node.total_resources),
        "available": dict(node.available_resources),
        "labels": dict(getattr(node, "labels", {})),
    }


class IdleTimes:
    """When one node leaves, Ray now and then counts the idle time of the others from zero, though they got no work."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, float]] = {}  # by pod: Ray's count, and what Ray has forgotten

    def correct(self, nodes: list[dict[str, Any]], *, is_after_drain: bool) -> None:
        earlier, self._latest = self._latest, {}
        for node in (each for each in nodes if each["status"] == "IDLE"):
            counted, forgotten = earlier.get(node["pod"], (0, 0))
            if node["idle_s"] < counted:
                forgotten = forgotten + counted if is_after_drain else 0
            self._latest[node["pod"]] = node["idle_s"], forgotten
            node["idle_s"] += forgotten


class Reporter:
    def __init__(self, ray_dir: Path) -> None:
        address = (ray_dir / "ray_current_cluster").read_text().strip()
        self._gcs = importlib.import_module("ray._raylet").GcsClient(address=address)
        self._messages = importlib.import_module("ray.core.generated.autoscaler_pb2")
        self._folder = ray_dir / FOLDER
        self._folder.mkdir(exist_ok=True)
        self._samples: dict[str, dict[str, Any]] = {}  # what a node of each group turned out to have
        self._idle_times, self._drained_at = IdleTimes(), -float("inf")

    def run(self) -> None:
        while True:
            reply = self._messages.GetClusterStatusReply()
            reply.ParseFromString(self._gcs.get_cluster_status(timeout_s=RPC_SECONDS))
            self._drain(reply.cluster_resource_state.node_states)
            draft = self._folder / "draft.json"
            draft.write_text(json.dumps(self._report(reply.cluster_resource_state)))
            draft.replace(self._folder / REPORT)
            time.sleep(PAUSE_SECONDS)

    def _report(self, state: Any) -> dict[str, Any]:
        nodes = [read_node(node, self._messages.NodeStatus.Name(node.status)) for node in state.node_states]
        self._idle_times.correct(nodes, is_after_drain=time.monotonic() - self._drained_at < DRAIN_SECONDS)
        self._samples.update({node["group"]: node for node in nodes if node["group"] and node["status"] != "DEAD"})
        stored = json.loads(self._gcs.internal_kv_get(_REQUEST_KEY, None, timeout=RPC_SECONDS) or "[]")
        shapes = Counter(json.dumps(each, sort_keys=True) for each in stored)
        floor = [{"resources": json.loads(shape), "count": count} for shape, count in shapes.items()]
        return {
            "nodes": [node for node in nodes if node["status"] != "DEAD"],
            "samples": self._samples,
            "pending": [read_bundle(each.request, each.count) for each in state.pending_resource_requests][
                :MOST_SHAPES
            ],
            "placement_groups": [read_placement_group(each) for each in state.pending_gang_resource_requests],
            "requested": floor[:MOST_SHAPES],
        }

    def _drain(self, nodes: Any) -> None:
        """A node that has got work meanwhile refuses to be drained for being idle."""
        ids = {node.instance_id: node.node_id.hex() for node in nodes if node.status != self._messages.DEAD}
        for path in [*self._folder.glob(f"*.{IDLE}"), *self._folder.glob(f"*.{EVICTED}")]:
            is_idle, grace_s = path.suffix == f".{IDLE}", int(path.read_text().strip() or 0)
            path.unlink()
            if path.stem in ids:
                self._drained_at = time.monotonic()
                reason = "DRAIN_NODE_REASON_" + ("IDLE_TERMINATION" if is_idle else "PREEMPTION")
                arguments = [ids[path.stem], self._messages.DrainNodeReason.Value(reason), path.suffix[1:]]
                try:
                    self._gcs.drain_node(*arguments, 0 if is_idle else int((time.time() + grace_s) * 1000))
                except TypeError:  # before Ray 2.10 there is no deadline
                    self._gcs.drain_node(*arguments)


if __name__ == "__main__":
    Reporter(Path(sys.argv[1])).run()

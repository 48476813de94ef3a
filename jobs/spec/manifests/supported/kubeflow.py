"""Kubeflow's training jobs, which differ little from each other."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from jobs.spec.manifests import pod_fields
from jobs.spec.manifests.base import ManifestKind, Pods, PodTemplate, Progress, by_conditions
from jobs.spec.manifests.fields import (
    Object,
    alike,
    cleanup,
    count,
    flag,
    jobdecks_to_set,
    left_out,
    mapping_of,
    quantity,
    text,
)
from jobs.spec.model import Group
from jobs.spec.notes import Notes

_REPLICAS = mapping_of({"replicas": count, "restartPolicy": text, "template": pod_fields.TEMPLATE})
_RUN_POLICY = {
    "runPolicy": {
        **alike(count, "activeDeadlineSeconds backoffLimit"),
        "cleanPodPolicy": text,
        "schedulingPolicy": left_out("Not used: Jobdeck queues the job, and admits all its pods together."),
        "suspend": jobdecks_to_set,
        "ttlSecondsAfterFinished": cleanup,
    }
}
_TARGET = {"type": text, "averageUtilization": count, **alike(quantity, "averageValue value")}


class _TrainingJob(ManifestKind):
    api_version = "kubeflow.org/v1"
    suspend = ("spec", "runPolicy", "suspend")
    replicas_key: ClassVar[str]
    roles: ClassVar[tuple[str, ...]] = ("Launcher", "Worker")

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        for role, group in manifest["spec"][self.replicas_key].items():
            path = ("spec", self.replicas_key, role, "template")
            if role.lower() not in map(str.lower, self.roles):
                notes.block(path[:-1], f"The roles in a {self.name} are {', '.join(self.roles)}.")
            yield Pods(role, path, group["template"]["spec"], group.get("replicas", 1))

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        """Each pod is a host that has the job's name, its role and its index. MPI's are in a subdomain too."""
        if old := re.escape(manifest["metadata"].get("name", "")):
            host = rf"{old}(-(?:{'|'.join(self.roles).lower()})-\d+)"
            self.rename_hosts(manifest, rf"{host}\.{old}", rf"{name}\1.{name}")
            self.rename_hosts(manifest, host, rf"{name}\1")

    def pods_left(self, manifest: Object, group: Group, succeeded: int) -> int:
        return group.count - succeeded

    def progress(self, status: Object) -> Progress:
        return by_conditions(status, "Succeeded")


class TFJob(_TrainingJob):
    name, replicas_key = "TFJob", "tfReplicaSpecs"
    roles = ("Chief", "Master", "Worker", "PS", "Evaluator")
    spec_fields = {replicas_key: _REPLICAS, **_RUN_POLICY, "enableDynamicWorker": flag, "successPolicy": text}


class PyTorchJob(_TrainingJob):
    name, replicas_key = "PyTorchJob", "pytorchReplicaSpecs"
    roles = ("Master", "Worker")
    spec_fields = {
        replicas_key: _REPLICAS,
        **_RUN_POLICY,
        "nprocPerNode": text,
        "elasticPolicy": {
            **alike(count, "minReplicas maxReplicas maxRestarts nProcPerNode rdzvPort"),
            **alike(text, "rdzvBackend rdzvHost rdzvId"),
            "rdzvConf": [alike(text, "key value")],
            "standalone": flag,
            "metrics": [{"type": text, "resource": {"name": text, "target": _TARGET}}],
        },
    }

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        """With metrics, an autoscaler adds workers."""
        policy = manifest["spec"].get("elasticPolicy", {})
        for group in super().pods(manifest, notes):
            if group.name.lower() == "worker" and policy.get("metrics"):
                least = max(group.count, policy.get("minReplicas", 1))
                yield replace(group, least=least, count=max(least, policy.get("maxReplicas", 0)))
            else:
                yield group

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        super().adapt(manifest, name, counts, pull_secrets)
        policy = manifest["spec"].get("elasticPolicy", {})
        for role, size in counts.items():
            if role.lower() == "worker" and policy.get("metrics"):
                policy["maxReplicas"] = size


class MPIJob(_TrainingJob):
    api_version, name, replicas_key = "kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs"
    spec_fields = {
        replicas_key: _REPLICAS,
        **_RUN_POLICY,
        **alike(text, "launcherCreationPolicy mpiImplementation sshAuthMountPath"),
        "runLauncherAsWorker": flag,
        "slotsPerWorker": count,
    }


class LegacyMPIJob(_TrainingJob):
    name, replicas_key = "MPIJob", "mpiReplicaSpecs"
    spec_fields = {
        replicas_key: _REPLICAS,
        **_RUN_POLICY,
        **alike(text, "cleanPodPolicy mainContainer"),
        "slotsPerWorker": count,
    }

    def pod_templates(self, manifest: Object) -> Iterable[PodTemplate]:
        """The launcher starts its workers through the API, with an account that the controller makes."""
        return [replace(each, calls_api=each.group.lower() == "launcher") for each in super().pod_templates(manifest)]

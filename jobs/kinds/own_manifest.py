"""A manifest as it is sent: the author's fields, with the job's name and labels, and the queue's pod profile."""

import copy
import hashlib
from itertools import chain

from jobs.kinds import pod_scheduling, pod_security
from jobs.kinds.base import LaunchSpec
from jobs.kinds.object_metadata import (
    GROUP_LABEL,
    WHOLE_POD_LABEL,
    Manifest,
    labels_of,
    new_object,
    pod_annotations,
    variables,
)
from jobs.sizing.placement import tolerations
from jobs.spec.gpus import VISIBLE_GPUS, gpu_variables
from jobs.spec.manifests import armada
from jobs.spec.manifests.base import ManifestKind, PodTemplate
from jobs.spec.manifests.fields import at
from jobs.spec.manifests.pod_fields import REQUIRED
from jobs.spec.manifests.reader import CONFIG_MAP
from jobs.spec.manifests.supported import MANIFEST_KINDS
from quotas.engine.resources import GPU, KUBERNETES_GPU
from quotas.formats.pods import pod_demand

GANG_LABEL = "jobdeck.io/gang"


def render(launch: LaunchSpec) -> list[Manifest]:
    manifest = launch.spec.manifest
    assert manifest
    kind, body = MANIFEST_KINDS[manifest.type], copy.deepcopy(manifest.body)
    names = {name: f"{launch.name}-{_digest(name)[:8]}" for name in manifest.config_maps}
    for path in (each.path for each in manifest.references if each.kind == "config map"):
        at(body, path[:-1])[path[-1]] = names.get(at(body, path), at(body, path))

    kind.adapt(
        body, launch.name, {group.name: group.count for group in launch.spec.groups}, launch.profile.pull_secrets
    )
    for pod in list(kind.pod_templates(body)):
        _label(pod, launch)
        _hide_other_gpus(pod, launch)
        _place(pod, launch)
        _identify(pod, launch, kind)
        if "containers" in pod.spec:  # Spark's and Argo's kinds have other fields for this
            pod_security.apply(pod.spec, pod.containers, launch)

    ours = new_object(launch, manifest.type, launch.name, spec=body["spec"])
    for key in ("labels", "annotations"):
        ours["metadata"][key] = body["metadata"].get(key, {}) | ours["metadata"][key]
    if launch.kueue_labels is not None and kind.suspend:
        ours["metadata"]["labels"] |= launch.kueue_labels
        parent = ours
        for step in map(str, kind.suspend[:-1]):
            parent = parent.setdefault(step, {})
        parent[str(kind.suspend[-1])] = True
    return [*(new_object(launch, CONFIG_MAP, names[name], **data) for name, data in manifest.config_maps.items()), ours]


def _digest(text: str) -> str:
    """It stands for any text in a name or a label."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _label(pod: PodTemplate, launch: LaunchSpec) -> None:
    key = next((key for key, group in launch.groups.items() if group.name == pod.group), "other")
    labels = launch.profile.labels | labels_of(launch) | {GROUP_LABEL: key, WHOLE_POD_LABEL: "true"}
    labels |= {GANG_LABEL: _digest(launch.spec.gang.name)} if launch.spec.gang else {}
    for part, ours in (("labels", labels), ("annotations", pod_annotations(launch))):
        theirs = pod.metadata.get(part, {})
        if launch.spec.manifest and launch.spec.manifest.is_from_armada:
            theirs = {name: value.replace("{JobId}", launch.job_id) for name, value in theirs.items()}
        if theirs or ours:
            pod.metadata[part] = theirs | ours
    defaults = launch.queue_env | {"JOBDECK_JOB_ID": launch.job_id, "JOBDECK_ATTEMPT": str(launch.number)}
    if launch.spec.manifest and launch.spec.manifest.is_from_armada:
        defaults |= armada.variables(launch.job_id, launch.spec, pod.metadata.get("annotations", {}))
    for container in pod.containers:
        own = container.get("env", [])
        taken = {variable.get("name") for variable in own}
        container["env"] = variables({name: value for name, value in defaults.items() if name not in taken}) + own


def _all_containers(pod: PodTemplate) -> list[Manifest]:
    """Spark and Argo list theirs apart from the main one."""
    others = [] if "containers" in pod.spec else [pod.spec.get(key, []) for key in ("initContainers", "sidecars")]
    return list(chain(pod.containers, *others))


def _devices(container: Manifest) -> list[str]:
    if gpu := container.get("gpu"):  # a role of Spark's
        container = {"resources": {"limits": {gpu["name"]: gpu["quantity"]}}}
    names = (name for name, amount in pod_demand({"containers": [container]}).items() if amount)
    return [KUBERNETES_GPU if name == GPU else name for name in names if name == GPU or "/" in name]


def _hide_other_gpus(pod: PodTemplate, launch: LaunchSpec) -> None:
    operators = {name: value for name, value in launch.profile.env.items() if name == VISIBLE_GPUS}
    for container in _all_containers(pod):
        theirs = [each for each in container.get("env", []) if each.get("name") != VISIBLE_GPUS]
        container["env"] = theirs + variables(gpu_variables(_devices(container)) | operators)


def _place(pod: PodTemplate, launch: LaunchSpec) -> None:
    spec, pool = pod.spec, launch.profile.pool("")
    if pool.selector:
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | pool.selector
    group = next((each for each in launch.spec.groups if each.name == pod.group), None)
    devices = [name for container in _all_containers(pod) for name in _devices(container)]
    for toleration in tolerations(group, devices, pool):
        if toleration not in spec.setdefault("tolerations", []):
            spec["tolerations"].append(toleration)
    if launch.avoided_nodes:
        required = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {}).setdefault(REQUIRED, {})
        for term in required.setdefault("nodeSelectorTerms", [{}]):
            term["matchFields"] = term.get("matchFields", []) + pod_scheduling.avoiding(launch.avoided_nodes)
    if (gang := launch.spec.gang) and gang.uniform_label:
        beside = {"labelSelector": {"matchLabels": {GANG_LABEL: _digest(gang.name)}}, "topologyKey": gang.uniform_label}
        spec.setdefault("affinity", {}).setdefault("podAffinity", {}).setdefault(REQUIRED, []).append(beside)


def _identify(pod: PodTemplate, launch: LaunchSpec, kind: ManifestKind) -> None:
    """Only the profile's `api_accounts` give a pod their token."""
    spec, profile = pod.spec, launch.profile
    older_key = spec.pop("serviceAccount", "")
    account = spec.get(kind.account_key) or older_key
    if pod.calls_api and account not in profile.api_accounts:
        spec.pop(kind.account_key, None)
        # Other kinds' controllers make an account.
        account = next(iter(profile.api_accounts), "") if kind.needs_own_account else ""
    elif not account and not kind.needs_own_account:
        account = profile.service_account
    if account:
        spec[kind.account_key] = account
    if "containers" in spec:  # a pod's own spec; Spark's and Argo's kinds see to theirs
        if not (pod.calls_api or account in profile.api_accounts):
            spec["automountServiceAccountToken"] = False
        if profile.pull_secrets:
            spec.setdefault("imagePullSecrets", [{"name": name} for name in profile.pull_secrets])

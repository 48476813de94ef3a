"""A manifest as it is sent: the author's fields, with the job's name and labels, and the queue's pod profile."""

import copy
import hashlib

from jobs.kinds import scheduling
from jobs.kinds.base import Run
from jobs.kinds.objects import GROUP_LABEL, WHOLE_POD_LABEL, Manifest, labels_of, new_object, pod_annotations, variables
from jobs.spec.native import armada
from jobs.spec.native.base import Holder, NativeKind
from jobs.spec.native.fields import at
from jobs.spec.native.kinds import NATIVE_KINDS
from jobs.spec.native.pods import REQUIRED
from jobs.spec.native.reader import CONFIG_MAP

GANG_LABEL = "jobdeck.io/gang"


def render(run: Run) -> list[Manifest]:
    native = run.spec.native
    assert native
    kind, manifest = NATIVE_KINDS[native.type], copy.deepcopy(native.manifest)
    names = {name: f"{run.name}-{_digest(name)[:8]}" for name in native.config_maps}
    for path in (each.path for each in native.references if each.kind == "config map"):
        at(manifest, path[:-1])[path[-1]] = names.get(at(manifest, path), at(manifest, path))

    kind.adapt(manifest, run.name, {group.name: group.count for group in run.spec.groups}, run.profile.pull_secrets)
    for holder in list(kind.holders(manifest)):
        _label(holder, run)
        _place(holder, run)
        _identify(holder, run, kind)

    ours = new_object(run, native.type, run.name, spec=manifest["spec"])
    for key in ("labels", "annotations"):
        ours["metadata"][key] = manifest["metadata"].get(key, {}) | ours["metadata"][key]
    if run.kueue_labels is not None and kind.suspend:
        ours["metadata"]["labels"] |= run.kueue_labels
        parent = ours
        for step in map(str, kind.suspend[:-1]):
            parent = parent.setdefault(step, {})
        parent[str(kind.suspend[-1])] = True
    return [*(new_object(run, CONFIG_MAP, names[name], **data) for name, data in native.config_maps.items()), ours]


def _digest(text: str) -> str:
    """It stands for any text in a name or a label."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _label(holder: Holder, run: Run) -> None:
    key = next((key for key, group in run.groups.items() if group.name == holder.group), "other")
    labels = run.profile.labels | labels_of(run) | {GROUP_LABEL: key, WHOLE_POD_LABEL: "true"}
    labels |= {GANG_LABEL: _digest(run.spec.gang.name)} if run.spec.gang else {}
    for part, ours in (("labels", labels), ("annotations", pod_annotations(run))):
        theirs = holder.metadata.get(part, {})
        if run.spec.native and run.spec.native.is_from_armada:
            theirs = {name: value.replace("{JobId}", run.job_id) for name, value in theirs.items()}
        if theirs or ours:
            holder.metadata[part] = theirs | ours
    defaults = run.profile.env | {"JOBDECK_JOB_ID": run.job_id, "JOBDECK_ATTEMPT": str(run.number)}
    if run.spec.native and run.spec.native.is_from_armada:
        defaults |= armada.variables(run.job_id, run.spec, holder.metadata.get("annotations", {}))
    for container in holder.containers:
        own = container.get("env", [])
        taken = {variable.get("name") for variable in own}
        container["env"] = variables({name: value for name, value in defaults.items() if name not in taken}) + own


def _place(holder: Holder, run: Run) -> None:
    spec, pool = holder.spec, run.profile.pool("")
    if pool.selector:
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | pool.selector
    for toleration in (each.model_dump(exclude_none=True) for each in pool.tolerations):
        if toleration not in spec.setdefault("tolerations", []):
            spec["tolerations"].append(toleration)
    if run.avoided_nodes:
        required = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {}).setdefault(REQUIRED, {})
        for term in required.setdefault("nodeSelectorTerms", [{}]):
            term["matchFields"] = term.get("matchFields", []) + scheduling.avoiding(run.avoided_nodes)
    if (gang := run.spec.gang) and gang.uniform_label:
        beside = {"labelSelector": {"matchLabels": {GANG_LABEL: _digest(gang.name)}}, "topologyKey": gang.uniform_label}
        spec.setdefault("affinity", {}).setdefault("podAffinity", {}).setdefault(REQUIRED, []).append(beside)


def _identify(holder: Holder, run: Run, kind: NativeKind) -> None:
    """Only the profile's `api_accounts` give a pod their token."""
    spec, profile = holder.spec, run.profile
    older_key = spec.pop("serviceAccount", "")
    account = spec.get(kind.account_key) or older_key
    if holder.calls_api and account not in profile.api_accounts:
        spec.pop(kind.account_key, None)
        # Other kinds' controllers make an account.
        account = next(iter(profile.api_accounts), "") if kind.needs_own_account else ""
    elif not account and not kind.needs_own_account:
        account = profile.service_account
    if account:
        spec[kind.account_key] = account
    if "containers" in spec:  # a pod's own spec; Spark's and Argo's kinds see to theirs
        if not (holder.calls_api or account in profile.api_accounts):
            spec["automountServiceAccountToken"] = False
        if profile.pull_secrets:
            spec.setdefault("imagePullSecrets", [{"name": name} for name in profile.pull_secrets])

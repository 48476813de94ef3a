"""A manifest may name only what its queue's pod profile has."""

from collections.abc import Collection, Iterator
from typing import Any

from jobs.spec.manifests.fields import Object, at
from jobs.spec.manifests.supported import MANIFEST_KINDS
from jobs.spec.model import KeyMessage, Manifest
from portal.text.yaml import KeyPath
from quotas.engine.resources import GPU, KUBERNETES_GPU
from quotas.formats.pods import pod_demand
from quotas.spec.pod_profile import PodProfile


def errors(manifest: Manifest, profile: PodProfile) -> Iterator[KeyMessage]:
    for reference in manifest.references:
        if reference.kind == "toleration" and _is_for_its_own_gpus(manifest.body, reference.path):
            continue
        if refusal := _refusal(reference.kind, at(manifest.body, reference.path), manifest, profile):
            yield reference.path, refusal
    kind = MANIFEST_KINDS[manifest.type]
    if kind.needs_own_account and not profile.api_accounts:
        why = f"The pods of this {kind.name} call Kubernetes, and the queue has no service account for that."
        yield ("kind",), f"{why} An operator can add one to api_accounts in its pod profile."


def _is_for_its_own_gpus(manifest: Object, toleration: KeyPath) -> bool:
    """Jobdeck would add that one itself."""
    return at(manifest, toleration).get("key") == KUBERNETES_GPU and bool(
        pod_demand(at(manifest, toleration[:-2])).get(GPU)
    )


def _refusal(kind: str, value: Any, manifest: Manifest, profile: PodProfile) -> str:
    if kind == "config map":
        is_anothers = value.startswith("jd-") and value not in manifest.config_maps
        return "ConfigMaps whose names start with jd- belong to other jobs." if is_anothers else ""
    if kind == "secret":
        return _secret_refusal(value, profile)
    if kind == "volume":
        return _volume_refusal(value, profile)
    if kind == "toleration":
        allowed = {_say_toleration(each.model_dump(exclude_none=True)) for each in profile.all_tolerations}
        return "" if _say_toleration(value) in allowed else _lacks(kind, _say_toleration(value), allowed)
    names = {
        "service account": [profile.service_account or "default", *profile.api_accounts],
        "pull secret": profile.pull_secrets,
        "priority class": profile.priority_classes,
        "runtime class": [*profile.runtime_classes, *filter(None, [profile.runtime_class])],
    }[kind]
    hint = " A PriorityClass in the same file sets the job's priority in its queue." * (kind == "priority class")
    return "" if value in names else _lacks(kind, value, names) + hint


def _secret_refusal(source: Object, profile: PodProfile) -> str:
    name = source.get("name") or source.get("secretName", "")
    granted = {each.key for each in profile.secrets.values() if each.secret == name}
    wanted = {source["key"]} if "key" in source else {item.get("key") for item in source.get("items", [])}
    if "" in granted or (wanted and wanted <= granted):
        return ""
    if granted:
        return f"Of the Secret {name} the queue may use only these keys: {', '.join(sorted(granted))}."
    return _lacks("Secret", name, {each.secret for each in profile.secrets.values()})


def _volume_refusal(source: Object, profile: PodProfile) -> str:
    named = {key: value for key, value in source.items() if key != "readOnly" and value}
    same = [each for each in profile.volumes.values() if each.source == named]
    if not same:
        claims = {each.claim for each in profile.volumes.values() if each.claim}
        return _lacks("claim" if "claimName" in source else "volume", next(iter(named.values()), ""), claims)
    if all(each.read_only for each in same) and not source.get("readOnly"):
        return "The queue may only read this volume. Add readOnly: true here."
    return ""


def _say_toleration(toleration: Object) -> str:
    """As kubectl writes a taint."""
    value = "" if toleration.get("operator") == "Exists" else f"={toleration.get('value', '')}"
    return f"{toleration.get('key') or '*'}{value}:{toleration.get('effect') or '*'}"


def _lacks(what: str, name: object, allowed: Collection[str]) -> str:
    has = f"It has: {', '.join(sorted(allowed))}." if allowed else "An operator can add one."
    return f"The queue's pod profile has no {what} “{name}”. {has}"

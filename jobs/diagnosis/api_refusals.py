"""Why the API server turned a job's objects or pods away. Most reasons share one status code, so its words tell."""

import re
from typing import Any

from jobs.diagnosis.finding import Finding, sentence
from jobs.diagnosis.startup import NO_NAMESPACE, RESOURCE_QUOTA
from portal.text.quantities import parse_quantity

LIMIT_RANGE, POD_SECURITY = "limit-range", "pod-security"

_FULL_QUOTA = re.compile(
    r"(?:exceeded quota|status unknown for quota): ([^\s,]+)(?:, requested: (\S+), used: (\S+), limited: (\S+))?"
)
_QUOTA_WANTS = re.compile(r"failed quota: ([^\s:]+): must specify (.+)")
_OUT_OF_RANGE = re.compile(
    r"(?:minimum|maximum) \S+ usage per (?:Container|Pod) is [^\]]+|\S+ max limit to request ratio per [^\]]+"
)
_ABOVE_DEFAULT = re.compile(r"must be less than or equal to (\S+) limit")
_LACKS_LIMIT = re.compile(r"maximum (\S+) usage per \w+ is \S+\s+No limit|(\S+) max limit to request ratio")
_LACKS_REQUEST = re.compile(
    r"minimum (\S+) usage per Container is ([\w.]+), but request is 0\b(?!\.\d)"
    r"|(\S+) max limit to request ratio per Container is \S+ but no request"
)
_LEVEL = re.compile(r'violates PodSecurity "(\w+)[^"]*": (.+)')
_OPENSHIFT = "unable to validate against any security context constraint"
_ROOT_IMAGE = re.compile(r"container has runAsNonRoot and image (will run as root|has non-numeric user)")
_POLICY = re.compile(
    r"""(admission webhook) "([^"]+)" denied the request:? ?(.*)"""
    r"""|(ValidatingAdmissionPolicy) '([^']+)' .*?denied request: (.*)"""
)


def read(said: str, namespace: str) -> Finding | None:
    """None for any other answer, such as RBAC's."""
    if policy := _POLICY.search(said):
        what, name, why = (*filter(None, policy.groups()), "")[:3]
        fix = "Change the job to meet that policy, or ask an operator."
        message = f"The cluster's {what} {name} refused the job. {sentence(why) if why else ''}".strip()
        return Finding("refused", message, fix, permanent=True, evidence=said)
    if quota := _FULL_QUOTA.search(said):
        needed, most = _amounts(quota[2]), _amounts(quota[4])
        short = f", for lack of {' and '.join(needed)}" if needed else ""
        message = f"The ResourceQuota {quota[1]} of namespace {namespace} has no room for it{short}."
        fix = "It starts by itself once there is room."
        if any(amount > most.get(key, amount) for key, amount in needed.items()):
            fix = "It needs more than that whole quota. Ask for less, or ask an operator of the cluster to raise it."
        return Finding(RESOURCE_QUOTA, message, fix, evidence=said)
    if wants := _QUOTA_WANTS.search(said):
        message = f"The ResourceQuota {wants[1]} of namespace {namespace} takes only pods that set {sentence(wants[2])}"
        return Finding("refused", message, "Give every container those.", permanent=True, evidence=said)
    if out_of_range := _OUT_OF_RANGE.search(said):
        message = f"A LimitRange of namespace {namespace} refused its pods: {sentence(out_of_range[0])}"
        return Finding(LIMIT_RANGE, message, "Ask for a size within that range.", permanent=True, evidence=said)
    if above := _ABOVE_DEFAULT.search(said):
        message = f"Its pods request more {above[1]} than their limit, which a LimitRange of {namespace} may have set."
        return Finding(LIMIT_RANGE, message, "Give each container a limit of its own.", permanent=True, evidence=said)
    if (level := _LEVEL.search(said)) or _OPENSHIFT in said:
        rule = f"Pod Security {level[1]}" if level else "its security context constraints"
        fix = "Remove what the evidence names from the job or the pod profile, or use a namespace that allows it."
        message = f"Namespace {namespace} enforces {rule}, and refused its pods."
        return Finding(POD_SECURITY, message, fix, permanent=True, evidence=said)
    if _ROOT_IMAGE.search(said):
        fix = "Use an image with a numeric user other than root, or have an operator set run_as_user."
        return Finding(POD_SECURITY, "Its pods may not run as root, as its image does.", fix, True, evidence=said)
    if "because it is being terminated" in said:
        fix = "Ask an operator to create it again, or to correct the queue's pod profile."
        return Finding(NO_NAMESPACE, f"Namespace {namespace} is being deleted.", fix, permanent=True, evidence=said)
    return None


def implied_policy(said: str, images: str) -> dict[str, Any]:
    """What a refusal shows of the namespace's policy."""
    if (level := _LEVEL.search(said)) and level[1] == "restricted":
        return {"pod_security": "restricted"}
    if _OPENSHIFT in said:
        return {"assigns_users": True}
    if _ROOT_IMAGE.search(said):
        return {"root_images": [images]}
    wanted = re.findall(r"\blimits\.([-\w]+)", wants[2]) if (wants := _QUOTA_WANTS.search(said)) else []
    wanted += [*_ABOVE_DEFAULT.findall(said), *("".join(each) for each in _LACKS_LIMIT.findall(said))]
    minimums = [f"{name or by_ratio}={amount or 0}" for name, amount, by_ratio in _LACKS_REQUEST.findall(said)]
    return {key: found for key, found in {"needs_limits": wanted, "minimums": minimums}.items() if found}


def adapted(refusal: Finding, said: dict[str, Any]) -> Finding:
    """In place of a refusal that the next attempt will not meet."""
    ways = {"needs_limits": "with limits equal to its requests", "minimums": "with requests for all its containers"}
    how = next((words for key, words in ways.items() if key in said), "without root's powers")
    return Finding("moved", f"{refusal.message} It starts again {how}.", evidence=refusal.evidence)


def shortfall(said: str) -> tuple[str, dict[str, float]]:
    """The name of the ResourceQuota that was full, and what the refused object needed of it."""
    quota = _FULL_QUOTA.search(said)
    assert quota
    return quota[1], _amounts(quota[2])


def _amounts(listed: str | None) -> dict[str, float]:
    """From such as pods=1,requests.cpu=50m."""
    pairs = (each.partition("=") for each in (listed or "").split(",") if each)
    return {key: float(parse_quantity(amount)) for key, _, amount in pairs}

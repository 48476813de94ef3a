import re
from collections.abc import Iterable

from jobs.spec.manifests import pod_fields
from jobs.spec.manifests.base import ManifestKind, Pods, Progress, by_conditions
from jobs.spec.manifests.fields import Object, alike, at, cleanup, count, flag, jobdecks_to_set, text
from jobs.spec.manifests.supported.job import JobManifest, width
from jobs.spec.model import Group
from jobs.spec.notes import Notes

# JobSet allows 54 characters for its own name, a group's name and the two indexes. Ours takes up to 22.
_ROOM_FOR_GROUP = 32
_FAILURE_RULE = {
    **alike(text, "action name"),
    **alike([text], "onJobFailureMessagePatterns onJobFailureReasons targetReplicatedJobs"),
}


class JobSetManifest(ManifestKind):
    api_version, name = "jobset.x-k8s.io/v1alpha2", "JobSet"
    spec_fields = {
        "replicatedJobs": [
            {
                **alike(text, "name groupName"),
                "replicas": count,
                "dependsOn": [alike(text, "name status")],
                "template": {"metadata": pod_fields.METADATA, "spec": JobManifest.spec_fields},
            }
        ],
        "network": {**alike(flag, "enableDNSHostnames publishNotReadyAddresses"), "subdomain": text},
        "coordinator": {"replicatedJob": text, **alike(count, "jobIndex podIndex")},
        "successPolicy": {"operator": text, "targetReplicatedJobs": [text]},
        "failurePolicy": {"maxRestarts": count, "restartStrategy": text, "rules": [_FAILURE_RULE]},
        "startupPolicy": {"startupPolicyOrder": text},
        "suspend": jobdecks_to_set,
        "ttlSecondsAfterFinished": cleanup,
    }

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        for position, group in enumerate(manifest["spec"]["replicatedJobs"]):
            path = ("spec", "replicatedJobs", position)
            job = group["template"]["spec"]
            replicas = group.get("replicas", 1)
            room = _ROOM_FOR_GROUP - len(f"{replicas - 1}{job.get('completions', 1) - 1}")
            if len(group["name"]) > room:
                message = f"Its pods' names would be too long. Use at most {room} characters."
                notes.block((*path, "name"), message)
            if any(each.get("status") == "Complete" for each in group.get("dependsOn", [])):
                notes.warn((*path, "dependsOn"), "Groups that run in turn hold their quota together.")
            yield Pods(
                group["name"], (*path, "template", "spec", "template"), job["template"]["spec"], replicas * width(job)
            )

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        """Its pods call each other by the JobSet's name, so their host names follow the new one."""
        old = manifest["metadata"].get("name", "")
        subdomain = manifest["spec"].get("network", {}).pop("subdomain", old)
        groups = "|".join(re.escape(group["name"]) for group in manifest["spec"]["replicatedJobs"])
        if old:
            host = rf"{re.escape(old)}(-(?:{groups})-[^\s.]{{1,60}})\.{re.escape(subdomain)}"
            self.rename_hosts(manifest, host, rf"{name}\1.{name}")

    def pods_left(self, manifest: Object, group: Group, succeeded: int) -> int:
        if manifest["spec"].get("failurePolicy"):  # a restart runs the finished ones again
            return group.count
        jobs = at(manifest, group.path[:3])
        completions = jobs["template"]["spec"].get("completions", width(jobs["template"]["spec"]))
        return int(min(group.count, jobs.get("replicas", 1) * completions - succeeded))

    def progress(self, status: Object) -> Progress:
        return by_conditions(status, "Completed")

import re
from collections.abc import Iterable

from jobs.spec.native import pods
from jobs.spec.native.base import NativeKind, Pods, Progress, by_conditions
from jobs.spec.native.fields import Object, alike, cleanup, count, flag, jobdecks_to_set, text
from jobs.spec.native.kinds.job import Job, width
from jobs.spec.notes import Notes

# JobSet allows 54 characters for its own name, a group's name and the two indexes. Ours takes up to 22.
_ROOM_FOR_GROUP = 32
_FAILURE_RULE = {
    **alike(text, "action name"),
    **alike([text], "onJobFailureMessagePatterns onJobFailureReasons targetReplicatedJobs"),
}


class JobSet(NativeKind):
    api_version, name = "jobset.x-k8s.io/v1alpha2", "JobSet"
    spec_fields = {
        "replicatedJobs": [
            {
                **alike(text, "name groupName"),
                "replicas": count,
                "dependsOn": [alike(text, "name status")],
                "template": {"metadata": pods.METADATA, "spec": Job.spec_fields},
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
            path, job, replicas = (
                ("spec", "replicatedJobs", position),
                group["template"]["spec"],
                group.get("replicas", 1),
            )
            room = _ROOM_FOR_GROUP - len(f"{replicas - 1}{job.get('completions', 1) - 1}")
            if len(group["name"]) > room:
                message = f"Its pods' names would be too long. Use at most {room} characters."
                notes.blockers.append(((*path, "name"), message))
            if any(each.get("status") == "Complete" for each in group.get("dependsOn", [])):
                notes.warnings.append(((*path, "dependsOn"), "Groups that run in turn hold their quota together."))
            yield Pods(
                group["name"], (*path, "template", "spec", "template"), job["template"]["spec"], replicas * width(job)
            )

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        """Its pods call each other by the JobSet's name, so their host names follow the new one."""
        old = manifest["metadata"].get("name", "")
        subdomain = manifest["spec"].get("network", {}).pop("subdomain", old)
        groups = "|".join(re.escape(group["name"]) for group in manifest["spec"]["replicatedJobs"])
        host = re.compile(rf"\b{re.escape(old)}(-(?:{groups})-[^\s.]{{1,60}})\.{re.escape(subdomain)}\b")

        def renamed(word: str) -> str:
            return host.sub(rf"{name}\1.{name}", word)

        for container in (each for holder in self.holders(manifest) for each in holder.containers if old):
            container |= {key: list(map(renamed, container[key])) for key in ("command", "args") if key in container}
            for variable in (each for each in container.get("env", []) if "value" in each):
                variable["value"] = renamed(variable["value"])

    def progress(self, status: Object) -> Progress:
        return by_conditions(status, "Completed")

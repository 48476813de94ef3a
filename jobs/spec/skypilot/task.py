"""One SkyPilot task, rewritten as a job file whose problems point into the task."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jobdeck.text.secret_rules import canonical_name
from jobs.spec import env_references, schema
from jobs.spec.manifests import fields
from jobs.spec.manifests.fields import Custom, NotAllowed, Object, Reading, alike, anything, left_out, refused, text
from jobs.spec.model import JobSpec
from jobs.spec.notes import Notes
from jobs.spec.reader import read_job
from jobs.spec.secret_lookalikes import say_how_to_store
from jobs.spec.skypilot import resources, variables
from portal.text.yaml import Document, KeyPath

KIND = "skypilot"
DEFAULT_IMAGE = "python:3.12"  # it has git, curl and a compiler, which most setups expect
IGNORE_FILE = ".skyignore"
MAX_NODES = 1000  # the first pod holds a connection to each
_GROUPS: KeyPath = ("compute_config", "worker_nodes")
_OF_SKYPILOTS_IMAGE = re.compile(r"(?m)(?:^|[;&|(])[ \t]*(conda|uv|sudo|sky) ")
# Hidden files, such as ~/.netrc and ~/.aws, and what is named like a key.
_LIKE_CREDENTIALS = re.compile(
    r"(^|/)\.\w|credential|secret|password|id_(rsa|ed25519)|(token|key|\.pem)(\.\w+)?$", re.I
)


def _num_nodes(value: str) -> int:
    if not 1 <= (count := fields.whole(value)) <= MAX_NODES:
        raise ValueError(f"A task has 1 to {MAX_NODES:,} nodes.")
    return count


def _workdir(reading: Reading, value: Any, path: KeyPath) -> Any:
    if isinstance(value, dict) or "://" in value:
        raise NotAllowed("Jobdeck does not fetch a workdir. Name a folder on your machine, or run git clone in setup.")
    return reading.read(text, value, path)


def _file_mount(reading: Reading, value: Any, path: KeyPath) -> None:
    if isinstance(value, str) and "://" not in value:
        if _LIKE_CREDENTIALS.search(value) or _LIKE_CREDENTIALS.search(str(path[-1])):
            shared = "Keep credentials out of it, since the queue's members can read it."
            how = "List a variable under secrets:, and write the file from that in setup."
            raise NotAllowed(f"Jobdeck uploads only the workdir. {shared} {how}")
        raise NotAllowed(
            "Jobdeck uploads only the workdir. Put these files there, unless they are secret, and copy them in setup."
        )
    raise NotAllowed("Jobdeck does not mount or copy buckets. Name one of the queue's volumes under volumes instead.")


def _volume(reading: Reading, value: Any, path: KeyPath) -> Any:
    if isinstance(value, dict) and value.keys() != {"name"}:
        raise NotAllowed("Jobdeck mounts a whole volume that the queue already has. Give only its name.")
    return reading.read(text, value["name"] if isinstance(value, dict) else value, path)


def _secrets(reading: Reading, value: Any, path: KeyPath) -> None:
    if isinstance(value, str):
        raise ValueError("Expected the secrets' names here, each on its own line and followed by a colon.")
    if isinstance(value, list) and not all(isinstance(each, str) for each in value):
        raise NotAllowed("Jobdeck gives a job its secrets only as variables. List just their names.")


def _config(reading: Reading, value: Any, path: KeyPath) -> None:
    """Most of it is about clouds and SkyPilot's own processes. The rest changes what runs."""
    for section, settings in (reading.read(fields.mapping_of(anything), value, path) or {}).items():
        if section == "hooks":
            reading.notes.block((*path, section), "Jobdeck runs no hooks. Put these commands in run, as with trap.")
        elif section in ("kubernetes", "ssh") and isinstance(settings, dict):
            for key, setting in settings.items():
                changes_pod = key in ("pod_config", "post_provision_runcmd", "enable_docker", "auto_mounts")
                if changes_pod and setting and str(setting).lower() != "false":
                    message = "A task cannot change its pods here. The queue's pod profile does, or a manifest."
                    reading.notes.block((*path, section, key), message)
                else:
                    reading.notes.warn((*path, section, key), "Not used: this is a setting of SkyPilot itself.")
        else:
            reading.notes.warn((*path, section), "Not used: this is a setting of SkyPilot itself.")


TASK_RULES = {
    **dict.fromkeys(schema.OptionsSection.model_fields, text),  # a manifest may have Jobdeck's own keys too
    **alike(text, "setup run"),
    "num_nodes": _num_nodes,
    "resources": resources.RULES,
    "workdir": Custom(_workdir),
    "envs": fields.mapping_of(anything),
    **alike(Custom(_secrets), "secrets managed_secrets"),
    "volumes": fields.mapping_of(Custom(_volume)),
    "file_mounts": fields.mapping_of(Custom(_file_mount)),
    "config": Custom(_config),
    "experimental": {"config_overrides": Custom(_config)},
    "service": refused("Jobdeck runs jobs, and serves no replicas. Without this key, the task runs once."),
    "pool": refused("Jobdeck keeps no pools of workers. Each job gets its own pods."),
    **alike(left_out("Not used: SkyPilot only estimates the cost of moving data from this."), "inputs outputs"),
    "event_callback": left_out("Not run. Jobdeck can send you a notice, or call a queue's webhook."),
    "api_server_access": left_out("Not used: a job here has no SkyPilot server to call."),
    "job": left_out("Not used: a job waits in its queue until it is admitted."),
}


@dataclass(frozen=True)
class SkyPilotJob:
    spec: JobSpec | None  # None: `notes` has the errors
    notes: Notes
    document: Document
    filled: Object  # the task, with the values that it was given


@dataclass(frozen=True)
class SkyPilotTask:
    document: Document
    lines: Sequence[str]  # of the whole file
    job_keys: Object  # those that its place in the file decides

    @cached_property
    def envs(self) -> dict[str, Any]:
        return variables.as_written(self.document, self.lines)

    def read(self, values: Mapping[str, str], overrides: Mapping[str, str]) -> SkyPilotJob:
        """`values` are variables. No placeholder is filled, since `${name}` is the shell's here."""
        notes, job = Notes(), Document({}, dict(self.document.lines))
        task = Reading(notes).read(TASK_RULES, self.document.data, ())
        envs = variables.read_envs({**self.envs, **values}, notes)
        if not notes.errors:
            job.data = {key: task[key] for key in schema.OptionsSection.model_fields if key in task} | self.job_keys
            self._add_resources(job, task, notes)
            _mark_editable(job)
            self._add_variables(job, envs, values, notes)
            self._add_files(job, task, envs, notes)
            self._add_scripts(job, task, envs, notes)
            job.data |= overrides
            job.origins = dict(sorted(job.origins.items(), key=lambda each: -len(each[0])))
        spec = None if notes.errors else read_job(job, notes)
        notes = Notes(*(list(dict.fromkeys(each)) for each in (notes.errors, notes.blockers, notes.warnings)))
        filled = self.document.data | ({"envs": envs} if envs else {})
        return SkyPilotJob(spec and _finished(spec, task.get("setup", "")), notes, job, filled)

    def _add_resources(self, job: Document, task: Object, notes: Notes) -> None:
        alternatives = resources.alternatives(task.get("resources", {}), notes)
        groups = [each.as_group(notes) | {"name": f"node-{number}"} for number, each in enumerate(alternatives)]
        groups[0] |= {"name": "node", "max_nodes": str(task.get("num_nodes", 1))}
        first = alternatives[0]
        job.data |= {"kind": "batch", "compute_config": {"worker_nodes": groups}, "image_uri": first.image}
        job.data["ports"] = first.settings.get("ports")
        job.data.setdefault("priority", first.settings.get("priority"))
        job.data.setdefault("max_retries", first.settings.get("job_recovery", {}).get("max_restarts_on_errors", 0))

        job.origins |= {("compute_config",): resources.PATH, ("image_uri",): first.path("image_id")}
        for ours, theirs in {"priority": "priority", "max_retries": "job_recovery"}.items():
            job.origins |= {} if ours in task else {(ours,): first.path(theirs)}
        sizes = {"CPU": "cpus", "memory": "memory", "GPU": "accelerators", "scratch": "disk_size"}
        for number, each in enumerate(alternatives):
            group, size = (*_GROUPS, number), (*_GROUPS, number, "required_resources")
            job.origins |= {group: resources.PATH, size: each.path("accelerators") if each.count else resources.PATH}
            job.origins |= {(*size, ours): each.path(theirs) for ours, theirs in sizes.items()}
            job.origins[*group, "instance_type"] = each.path("instance_type")
            job.origins[*group, "market_type"] = each.path("use_spot")

    def _add_variables(self, job: Document, envs: dict[str, str], values: Mapping[str, str], notes: Notes) -> None:
        env_vars, secrets = {name: env_references.escape(value) for name, value in envs.items()}, {}
        for path, variable, value in variables.secrets_of(self.document):
            name = canonical_name(variable)
            if variable in values or value:
                how = f"Give it no value. {say_how_to_store(variable)}"
                notes.error(path, f"A job's file and values are stored, and shown to its queue. {how}")
            elif value is None:
                secrets[variable], job.origins["secrets", variable] = name, path
            else:
                env_vars[variable] = ""
                notes.warn(path, f"This stays empty. Without the quotes, the job gets the secret {name}.")
        job.data |= {"env_vars": env_vars, "secrets": secrets}
        job.origins["env_vars",] = ("envs",)

    def _add_files(self, job: Document, task: Object, envs: dict[str, str], notes: Notes) -> None:
        def filled(written: str, *path: str) -> Any:
            return Reading(notes).read(lambda each: variables.filled(each, envs), written, path)

        job.data["working_dir"] = filled(task.get("workdir") or "", "workdir")
        job.origins["working_dir",] = ("workdir",)
        job.data["volumes"] = []
        for position, (path, name) in enumerate(task.get("volumes", {}).items()):
            volume = {"name": filled(name, "volumes", path), "mount_path": filled(path, "volumes", path)}
            job.data["volumes"].append(volume)
            job.origins |= {("volumes", position, *key): ("volumes", path) for key in [(), ("name",), ("mount_path",)]}

    def _add_scripts(self, job: Document, task: Object, envs: dict[str, str], notes: Notes) -> None:
        if not task.get("run", "").strip():
            notes.block(("run",), "The task has nothing to run. For a machine to work on, start a workspace.")
        job.data["entrypoint"] = task["run"] if task.get("run", "").strip() else "true"
        job.origins["entrypoint",] = ("run",)
        if len(task.get("setup", "").encode()) > schema.MAX_ARGUMENT_BYTES:
            notes.error(("setup",), f"This is longer than the limit of {schema.MAX_ARGUMENT_BYTES:,} bytes.")
        for key in variables.SCRIPTS:
            script = task.get(key, "")[: schema.MAX_ARGUMENT_BYTES]
            for name in variables.unset_in(script, envs | job.data["secrets"]):
                notes.block((key,), f"Jobdeck does not set {name}. Give it a value under envs, or with --set.")
            needed = sorted(set(_OF_SKYPILOTS_IMAGE.findall(script)))
            if needed and not job.data["image_uri"]:
                used = f"It uses what SkyPilot's own image has: {', '.join(needed)}."
                notes.warn((key,), f"{used} If the default image here lacks that, name one in resources.image_id.")


def _mark_editable(job: Document) -> None:
    """So that the preview's suggestion of a smaller size can be written into the task."""
    places = {
        (*_GROUPS, 0, "max_nodes"): ("num_nodes",),
        (*_GROUPS, 0, "required_resources", "CPU"): (*resources.PATH, "cpus"),
        (*_GROUPS, 0, "required_resources", "memory"): (*resources.PATH, "memory"),
    }
    for ours, theirs in places.items():
        job.move_lines(theirs, ours)
        job.spellings[ours] = str(theirs[-1])


def _finished(spec: JobSpec, setup: str) -> JobSpec:
    """With what a job file has no key for. Its groups are alternatives for the first."""
    group = spec.groups[0].but(alternatives=[each.asked for each in spec.groups[1:]])
    return spec.but(kind=KIND, setup=setup, groups=[group], code=spec.code.but(ignore_file=IGNORE_FILE))

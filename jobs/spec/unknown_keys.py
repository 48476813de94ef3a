"""Keys that the schema lacks. None is dropped in silence: each is refused, or is named in a warning."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from jobs.spec import schema, steps
from portal.text.validation import sections
from portal.text.yaml import KeyPath

_PLACE = "The queue's cluster decides where jobs run."
_PROVIDER = "Settings for a cloud provider do not apply to pods."
_BOOKKEEPING = "Jobdeck does not use this key."
_IMAGE = "Name the image in image_uri."
_SIZE = "The groups' sizes bound the job."

# Real keys of these formats, which must not be taken for misspellings.
_NOT_HONOURED = {
    **dict.fromkeys(
        ["cloud", "cloud_id", "cloud_resource", "cloud_deployment", "region", "zones", "allowed_azs"], _PLACE
    ),
    **dict.fromkeys(["enable_cross_zone_scaling", "allow-cross-zone-autoscaling"], _PLACE),
    **dict.fromkeys(["aws", "advanced_instance_config", "advanced_configurations_json"], _PROVIDER),
    **dict.fromkeys(["aws_advanced_configurations_json", "gcp_advanced_configurations_json"], _PROVIDER),
    **dict.fromkeys(["cluster_env", "build_id", "docker", "ray_version", "python_version"], _IMAGE),
    **dict.fromkeys(["min_resources", "max_resources", "max_cpus", "max_workers"], _SIZE),
    **dict.fromkeys(
        ["tags", "project", "project_id", "workspace_id", "description", "flags", "tpu_hosts"], _BOOKKEEPING
    ),
    "compute_config_id": "Store the compute config under a name, and give that as compute_config.",
    "registry_login_secret": "An operator adds pull secrets to the queue's pod profile.",
    "job_queue_config": "Use queue and priority; here a higher priority runs first.",
    "py_executable": "Put it under runtime_env.",
}
# Without these a job would run at another time than its author meant, or when it should not.
_REFUSED = {
    **dict.fromkeys(
        [
            *("dependson", "depends", "dependencies", "dependency", "after", "runafter", "needs", "waitfor"),
            *("upstream", "downstream", "before", "requires", "triggerrule", "onfailure", "onsuccess"),
        ],
        "To wait for another job, write after: [NAME] beside the entrypoint, with its name in this file or its id.",
    ),
    **dict.fromkeys(
        [
            *("schedule", "scheduleinterval", "cron", "cronexpression", "every"),
            *("startat", "starttime", "runat", "begin", "notbefore", "delay"),
        ],
        "The job would start at once. Leave the key out, and give the file to jobdeck schedule create with --cron, "
        "or choose Schedule on the form.",
    ),
    **dict.fromkeys(
        ["outputs", "artifacts"], "Write those files to the folder $JOBDECK_OUTPUT_DIR. They are kept with no setting."
    ),
    "inputs": "Write inputs: [NAME] beside the entrypoint, for jobs that after: names.",
    **dict.fromkeys(
        ["when", "if", "condition", "enabled", "disabled", "skip", "suspend", "paused", "hold", "dryrun"],
        "A job can depend only on how another ended, as in after: {NAME: failed}.",
    ),
    **dict.fromkeys(["trigger", "triggers", "on"], "Nothing can trigger a job, so it would start at once."),
    **dict.fromkeys(
        ["steps", "stages", "tasks"], "Make each step a document of the file, and link them with after: [NAME]."
    ),
    **dict.fromkeys(
        ["replicas", "parallelism", "completions", "numnodes"], "Give the number of pods as a group's max_nodes."
    ),
    **dict.fromkeys(["sweep", "matrix", "array"], "Write sweep: {NAME: [a, b]} beside the entrypoint, or use --sweep."),
}
_LIKELY = {
    "image": "image_uri",
    "command": "entrypoint",
    "env": "env_vars",
    "retries": "max_retries",
    "physical_resources": "required_resources",
}

Unknown = tuple[KeyPath, str, bool]  # where, what to say, and whether it is an error


def in_section(section: schema.Section) -> Iterator[Unknown]:
    for path, inner in sections(section):
        yield from among(inner.model_extra or {}, type(inner), path)


def among(data: dict[str, Any], section: type[BaseModel], path: KeyPath = ()) -> Iterator[Unknown]:
    known = {key.lower(): key for key in (*section.model_fields, *(steps.KEYS if section is schema.JobFile else ()))}
    for key in data.keys() - known.values():
        close = difflib.get_close_matches(_LIKELY.get(key, key.lower()), known, n=1, cutoff=0.8)
        if reason := _REFUSED.get(re.sub("[-_ ]", "", key.lower())):
            yield (*path, key), f"Jobdeck does not honour this key. {reason}", True
        elif key in schema.Flags.model_fields:
            yield (*path, key), "This key belongs under compute_config.flags.", True
        elif close and key not in _NOT_HONOURED:
            yield (*path, key), f"There is no such key. Did you mean {known[close[0]]}?", True
        else:
            reason = _NOT_HONOURED.get(key, _BOOKKEEPING)
            yield (*path, key), reason if reason == _BOOKKEEPING else f"Not used. {reason}", False

"""Which variables a team may give all of its jobs."""

from collections.abc import Iterator, Mapping

from jobs.spec.gpus import VISIBLE_GPUS
from jobs.spec.ray_nodes import OBJECT_STORE_VARIABLE
from portal.text.names import check_variable_name

MOST_VARIABLES, MOST_BYTES = 100, 32 * 2**10
# Jobdeck's own scripts in a pod, the isolation of GPUs and the meeting of a job's pods depend on these.
_RESERVED = frozenset(
    {
        *("PATH", "HOME", "ENV", "BASH_ENV", "LD_PRELOAD", "LD_AUDIT", "PERL5OPT", "PYTHONHOME", "PYTHONUNBUFFERED"),
        *(VISIBLE_GPUS, "CUDA_VISIBLE_DEVICES", OBJECT_STORE_VARIABLE, "RAY_ADDRESS", "JOB_COMPLETION_INDEX"),
        *("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "RANK", "NODE_RANK", "LOCAL_RANK", "TF_CONFIG"),
        # The cloud sets these from the queue's service account.
        *("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CLIENT_ID", "AZURE_FEDERATED_TOKEN_FILE"),
    }
)
_RESERVED_PREFIXES = ("KUBERNETES_", "RAY_AUTH_", "SKYPILOT_")


def errors(env: Mapping[str, str]) -> Iterator[str]:
    size = sum(len(f"{name}={value}".encode(errors="replace")) for name, value in env.items())
    if len(env) > MOST_VARIABLES or size > MOST_BYTES:
        yield f"A team has at most {MOST_VARIABLES} variables, with {MOST_BYTES // 2**10} KiB together."
        return
    for name, value in env.items():
        try:
            check_variable_name(name)
        except ValueError as error:
            yield str(error)
        if name in _RESERVED or name.startswith(_RESERVED_PREFIXES):
            yield f"{name} cannot be set for a whole team, since Jobdeck or the cluster depends on it."
        if not value.replace("\t", " ").isprintable():
            yield f"The value of {name} must be one line of text."


def without(env: Mapping[str, str], operators: Mapping[str, str]) -> dict[str, str]:
    """Letter case does not count, since programs let https_proxy beat HTTPS_PROXY."""
    theirs = {name.upper() for name in operators}
    return {name: value for name, value in env.items() if name.upper() not in theirs}

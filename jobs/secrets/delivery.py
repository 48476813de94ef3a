"""The values that an attempt is given, and the record of them by which its output is masked."""

import re

from jobdeck.errors import InputError
from jobdeck.text import secret_rules
from jobs.diagnosis import startup
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt, AttemptSecrets, EnvFile, Job, Secret
from jobs.secrets import encryption
from jobs.secrets.encryption import WrongKey
from jobs.secrets.masking import Masker
from jobs.spec.model import SecretSource
from jobs.spec.secret_lookalikes import looks_like_a_secret
from quotas.models import Department
from quotas.spec.departments import Role

UNMASKABLE = "This message is left out, since the job's secrets cannot be read to mask it."
_PLAIN_NUMBER = re.compile(r"-?\d{1,3}(\.\d{1,8})?e[-+]?\d{1,2}|-?\d{1,4}\.\d{1,8}|[1-9]\d{0,2}0{3,}", re.ASCII)


class SecretUnavailable(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def values_for(attempt: Attempt) -> dict[str, str]:
    """By variable, and on record before any pod has them."""
    if not attempt.job.spec.stored_secrets:
        return {}
    try:
        # A launch that is repeated adopts the Secret that the first one made.
        if attempt.may_have_objects and (given := AttemptSecrets.objects.filter(attempt=attempt).first()):
            return encryption.decrypt_variables(given.ciphertext)
        values = _current_values(attempt.job)
        secret_rules.check_variables(values)
    except WrongKey:
        raise SecretUnavailable(startup.unreadable_secret()) from None
    except InputError as error:
        raise SecretUnavailable(startup.too_many_secrets(str(error))) from None
    AttemptSecrets.objects.update_or_create({"ciphertext": encryption.encrypt_variables(values)}, attempt=attempt)
    return values


def masker_of(attempt: Attempt) -> Masker | None:
    """None if it has nothing to hide. Raises WrongKey."""
    given = AttemptSecrets.objects.filter(attempt=attempt).first() if attempt.job.spec.stored_secrets else None
    if not given:
        return None
    variables, of_env_file = encryption.decrypt_variables(given.ciphertext), attempt.job.spec.env_file_variables
    return Masker(value for name, value in variables.items() if not (name in of_env_file and _is_setting(name, value)))


def _is_setting(name: str, value: str) -> bool:
    """As a learning rate is. Masking it would spoil every number that has the same digits."""
    return bool(_PLAIN_NUMBER.fullmatch(value)) and not looks_like_a_secret(name)


def masked(message: str, attempt: Attempt) -> str:
    """Of what a pod or its cluster says beside the log."""
    try:
        masker = masker_of(attempt) if message else None
    except WrongKey:
        return UNMASKABLE
    return masker.mask_message(message) if masker else message


def _current_values(job: Job) -> dict[str, str]:
    """Each from the very place that the submit chose."""
    sources = job.spec.stored_secrets
    values = _of_env_file(job) if job.spec.env_file_variables else {}
    return {name: values[name] if each.kind == "env-file" else _stored(each, job) for name, each in sources.items()}


def _of_env_file(job: Job) -> dict[str, str]:
    env_file = EnvFile.objects.filter(source=job.source_id, owner=job.owner_id).first()
    if env_file is None:
        raise SecretUnavailable(startup.missing_secret("The values of its env file have been erased."))
    return encryption.decrypt_variables(env_file.ciphertext)


def _stored(source: SecretSource, job: Job) -> str:
    owner_id = job.owner_id if source.kind == "personal" else None
    secret = Secret.objects.filter(name=source.name, owner=owner_id, department=source.department_id).first()
    why = "That has been deleted." if secret is None else _why_out_of_reach(secret, job)
    if why or secret is None:
        raise SecretUnavailable(startup.missing_secret(f"It needs {source.name}, {source.whose}. {why}"))
    return encryption.decrypt(secret.ciphertext)


def _why_out_of_reach(secret: Secret, job: Job) -> str:
    """A team changes its keys when someone leaves, and a job that they left waiting must not get the new ones."""
    if secret.department_id is None:
        return ""
    if not Department.objects.with_role(job.owner, Role.MEMBER).filter(pk=job.queue_id).exists():
        return f"Its owner {job.owner} is no longer a member of queue {job.queue}."
    if not job.queue.lineage.filter(pk=secret.department_id).exists():
        return f"Queue {job.queue} is no longer part of that team."
    return ""

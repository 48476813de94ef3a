"""Whose secret each variable of a new job gets. That is settled once, so nothing stored later can take its place.

The order is: the request's env file, the owner's own, the queue's, the departments' above it, and the pod profile's.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, cached_property

from django.db.models import Count
from django.utils import timezone

from jobdeck.text.amounts import say_some
from jobdeck.text.secret_rules import canonical_name
from jobs.models import EnvFile, Job, Secret
from jobs.secrets import encryption, listing
from jobs.secrets.upkeep import ENV_FILE_LIFETIME
from jobs.spec.gpus import VISIBLE_GPUS
from jobs.spec.model import JobSpec, KeyMessage, SecretSource
from portal.core.models import User
from quotas.models import Department

WARNING = "Secret "  # how each of its warnings begins
NEW_FOR = timedelta(days=14)  # for this long, a submit warns of a team's secret that hides another
MOST_NAMED = 10
_FROM_ENV_FILE = SecretSource(kind="env-file")


@dataclass
class SecretChoice:
    stored: dict[str, SecretSource] = field(default_factory=dict)  # by variable
    of_profile: dict[str, str] = field(default_factory=dict)
    errors: list[KeyMessage] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def applied_to(self, spec: JobSpec) -> JobSpec:
        if not (self.stored or spec.secret_variables):
            return spec
        env = {name: value for name, value in spec.env.items() if name not in self.stored}
        expanded = [(name, value) for name, value in spec.expanded_env if name not in self.stored]
        return spec.but(secrets=self.of_profile, stored_secrets=self.stored, env=env, expanded_env=expanded)


class SecretChooser:
    """For jobs that `owner` will own. It reads the secrets once, so it serves one request."""

    def __init__(self, owner: User) -> None:
        self._owner = owner
        self._of_teams, self._of_profile = cache(_of_teams), cache(lambda queue: queue.profile.secrets)
        self._is_readable, self._env_file_trouble = cache(encryption.is_readable), cache(_env_file_trouble)

    def for_new(self, spec: JobSpec, queue: Department, env_file: Collection[str], template: str) -> SecretChoice:
        """`env_file` has the variables that came with the request. `template` is one that someone else may change."""
        names = {variable: name for variable, name in spec.secrets.items() if variable not in env_file}
        choice = self._choose(names, queue, spec, may_be_personal=names)
        if env_file and spec.manifest:
            choice.errors.append(((), "A manifest's pods cannot be given an env file. Write the job as a job file."))
        choice.stored |= dict.fromkeys(env_file, _FROM_ENV_FILE)
        if choice.stored.pop(VISIBLE_GPUS, None):
            choice.warnings.append(f"{WARNING}{VISIBLE_GPUS} is not used: a pod sees the GPUs that it asks for.")
        if "PATH" in env_file:
            choice.warnings.append(f"{WARNING}PATH from the env file replaces the image's, and $PATH is not expanded.")
        if template:
            own = dict.fromkeys(each.name for each in choice.stored.values() if each.kind == "personal")
            choice.warnings += [f"{WARNING}{name}: template {template} gets your personal one." for name in own]
        return choice

    def for_repeat(self, job: Job, actor: User, *, is_named: bool) -> SecretChoice:
        """Only a person's own act brings in their personal secret.

        A colleague's code gets one only in place of the colleague's own, and only if that very job `is_named`.
        """
        spec, is_own = job.spec, actor == job.owner
        given = spec.env_file_variables
        names = spec.secrets | {name: each.name for name, each in spec.stored_secrets.items() if name not in given}
        personal = list(names) if is_own else spec.personal_variables if is_named else []
        choice = self._choose(names, job.queue, spec, may_be_personal=personal if actor == self._owner else [])
        if not is_own:
            _explain_to_colleague(choice, job, is_named)
        if given:
            why = self._env_file_trouble(job.source_id) if is_own else f"Only {job.owner} can run it with those."
            said = (
                f"Job {job} got {say_some(given, MOST_NAMED)} from an env file. {why} Submit its file with --env-file."
            )
            choice.errors += [((), said)] if why else []
            choice.stored |= dict.fromkeys(given, _FROM_ENV_FILE)
        return choice

    @cached_property
    def _personal(self) -> dict[str, Secret]:
        return {each.name: each for each in Secret.objects.filter(owner=self._owner)}

    def _choose(
        self, names: Mapping[str, str], queue: Department, spec: JobSpec, may_be_personal: Collection[str]
    ) -> SecretChoice:
        choice = SecretChoice()
        for variable, name in ((variable, canonical_name(name)) for variable, name in names.items()):
            found = [self._personal[name]] if name in self._personal and variable in may_be_personal else []
            found += self._of_teams(queue).get(name, [])
            if not found and name in self._of_profile(queue):
                choice.of_profile[variable] = name
            elif not found:
                # Only a SkyPilot task does not show the name. Elsewhere, someone may have pasted a value in its place.
                shown = name if spec.kind == "skypilot" else ""
                choice.errors.append((("secrets", variable), self._say_missing(queue, shown, bool(may_be_personal))))
            elif not self._is_readable(found[0].ciphertext):
                said = f"The secret {name} cannot be read. {encryption.WRONG_KEY} {encryption.HOW_TO_RECOVER}"
                choice.errors.append((("secrets", variable), f"{said} Or store its value again."))
            else:
                choice.stored[variable] = source = self._source(found, queue)
                if source.kind == "team" and source.hides and timezone.now() - found[0].created_at < NEW_FOR:
                    said = f"team {source.holder} has lately stored one, which the job gets in place of {source.hides}"
                    choice.warnings.append(f"{WARNING}{name}: {said}.")
        return choice

    def _source(self, found: list[Secret], queue: Department) -> SecretSource:
        first, hides = found[0], ""
        if found[1:] and found[1].department:
            hides = listing.say_team_secret(found[1].department)
        elif first.name in self._of_profile(queue):
            hides = listing.say_profile_secret(queue.settings_from)
        return SecretSource(
            kind="team" if first.department else "personal",
            name=first.name,
            holder=str(first.department or self._owner),
            department_id=first.department_id,
            hides=hides,
        )

    def _say_missing(self, queue: Department, name: str, lists_personal: bool) -> str:
        personal = self._personal if lists_personal else {}
        known = sorted({*personal, *self._of_teams(queue), *self._of_profile(queue)})
        there = f" There are: {say_some(known, MOST_NAMED)}." if known else ""
        how = f"Store it under Settings → Secrets, or with: jobdeck secret set {name or 'NAME'}"
        how = "An owner can store one for the team." if self._owner.is_service else how
        return f"Neither you nor queue {queue} has a secret {f'“{name}”' if name else 'of that name'}.{there} {how}"


def _of_teams(queue: Department) -> dict[str, list[Secret]]:
    """By name, the nearest department's first."""
    secrets = Secret.objects.filter(department__in=queue.lineage.values("pk")).select_related("department")
    found: dict[str, list[Secret]] = {}
    for secret in secrets.annotate(depth=Count("department__lineage")).order_by("-depth"):
        found.setdefault(secret.name, []).append(secret)
    return found


def _env_file_trouble(source_id: int) -> str:
    env_file = EnvFile.objects.filter(source=source_id).first()
    if env_file is None:
        return f"Those values were erased {ENV_FILE_LIFETIME.days} days after its last run."
    return "" if encryption.is_readable(env_file.ciphertext) else f"{encryption.WRONG_KEY} {encryption.HOW_TO_RECOVER}"


def _explain_to_colleague(choice: SecretChoice, job: Job, is_named: bool) -> None:
    for variable in job.spec.personal_variables:
        before, now = job.spec.stored_secrets[variable], choice.stored.get(variable)
        if now or variable in choice.of_profile:
            whose = now.whose if now else listing.say_profile_secret(job.queue.settings_from)
            choice.warnings.append(f"{WARNING}{before.name}: this run gets {whose}, in place of {before.whose}.")
        else:
            said = f"Job {job} got {variable} from {before.whose}, which nobody else can use."
            how = f"Store your own under Settings → Secrets, or with: jobdeck secret set {before.name}"
            how = how if is_named else "To use your own, choose Run again or Clone on that job's page."
            choice.errors = [each for each in choice.errors if each[0] != ("secrets", variable)]
            choice.errors.append(((), f"{said} {how}"))

"""Giving a job what its team has chosen for the things that it leaves open."""

from functools import cache

from jobs import team_defaults
from jobs.models import LibraryItem
from jobs.spec import compute_configs, team_variables
from jobs.spec.model import JobSpec
from jobs.spec.submission import DefaultConfig
from quotas.models import Department
from quotas.spec.pod_profile import PodProfile


class Defaulter:
    """It reads each queue's defaults once, so it serves one request."""

    def __init__(self) -> None:
        self._in_force, self._text_of = cache(team_defaults.in_force), cache(_latest_text)

    def compute_config(self, queue: Department, kind: str) -> DefaultConfig:
        """One that cannot be used refuses no job, since the job's author did not choose it."""
        defaults = self._in_force(queue)
        config = defaults.compute_config or defaults.withdrawn_config
        if config is None:
            return DefaultConfig()
        if defaults.withdrawn_config:
            why = "It is archived, or is no longer shared with this queue."
        elif not (why := compute_configs.why_unsuited(self._text_of(config), kind)):
            return DefaultConfig(f"{config}:{config.latest}", self._text_of(config))
        return DefaultConfig(warning=f"The team's default, {config}, is not used, so the job has the usual size. {why}")

    def with_image_and_variables(self, spec: JobSpec, queue: Department, profile: PodProfile) -> JobSpec:
        if not (defaults := self._in_force(queue)):
            return spec
        image = defaults.ray_image if spec.kind == "ray" else defaults.image
        image = "" if spec.image or spec.build or spec.manifest else image
        env = team_variables.without(defaults.env, profile.env)
        env = {name: value for name, value in env.items() if name not in spec.env and name not in spec.secret_variables}
        return spec.but(image=spec.image or image, defaults=spec.defaults.but(image=image, env=env))


def _latest_text(config: LibraryItem) -> str:
    return config.versions.get(number=config.latest).text

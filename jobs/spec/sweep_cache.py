"""Most sweeps vary only the command and its variables. Then the rest of the file is read once, not for each job."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from jobs.spec import env_references, placeholders, schema
from jobs.spec.model import JobSpec
from jobs.spec.reader import name_of
from jobs.spec.templates import Template

_ENTRYPOINT, _VARIABLES = "entrypoint", "env_vars"


class SweepCache:
    """Of a job that was read in full from `data`, which gave `spec` and `filled`."""

    def __init__(self, data: Any, template: Template, swept: Collection[str], spec: JobSpec, filled: str) -> None:
        self._template, self._spec, self._filled = template, spec, json.loads(filled)
        paths = {use.path for use in placeholders.occurrences(data) if use.name in swept}
        variables = {str(path[1]) for path in paths if len(path) == 2 and path[0] == _VARIABLES}
        self._are_possible = (
            spec.manifest is None
            and paths <= {(_ENTRYPOINT,), *((_VARIABLES, name) for name in variables)}
            and variables <= spec.env.keys()
            and all(isinstance(self._filled.get(_VARIABLES, {}).get(name), str) for name in variables)
            and not isinstance(data.get("compute_config"), str)  # a stored one has placeholders of its own
            and "compute_configs" not in data
            and not template.has_conditions_on(swept)
            and _ENTRYPOINT in data
        )
        if self._are_possible:
            self._varying = {
                _ENTRYPOINT: data[_ENTRYPOINT],
                _VARIABLES: {key: data[_VARIABLES][key] for key in variables},
            }

    def read(self, values: Mapping[str, Any]) -> tuple[JobSpec, str] | None:
        """None where only a full reading can tell what the values do, or what is wrong with them."""
        if not self._are_possible:
            return None
        parts = placeholders.fill(self._varying, values, self._template.commands)
        if not all(isinstance(each, str) for each in parts[_VARIABLES].values()):
            return None
        try:
            command = schema.CommandSection.model_validate(parts)
        except ValidationError:
            return None
        filled = self._filled | {_ENTRYPOINT: parts[_ENTRYPOINT]}
        if parts[_VARIABLES]:
            filled[_VARIABLES] = filled[_VARIABLES] | parts[_VARIABLES]
        name = name_of(self._spec.name if (filled.get("name") or "").strip() else "", command.entrypoint)
        env, _ = env_references.split(command.env_vars)  # values refer to no variable
        spec = self._spec.but(name=name, entrypoint=command.entrypoint, env=self._spec.env | env)
        return spec, json.dumps(filled)

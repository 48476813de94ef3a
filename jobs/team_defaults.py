"""A team's default image, variables and compute config: which hold in a queue, and how its owners change them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobdeck.errors import InputError, Problem
from jobs import library
from jobs.models import LibraryItem, TeamDefaults
from jobs.spec import compute_configs, team_variables
from jobs.spec.compute_configs import ConfigSummary
from portal.core import audit
from portal.core.models import User
from portal.text.names import check_image
from quotas.accounting import ledger
from quotas.models import Department, DepartmentQuerySet

IMAGES = ("image", "ray_image")


@dataclass(frozen=True)
class DefaultsInForce:
    """In one department: its own, and else those of the nearest department above it."""

    image: str = ""
    ray_image: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    compute_config: LibraryItem | None = None
    withdrawn_config: LibraryItem | None = None  # in place of that, once it is archived or no longer shared

    def __bool__(self) -> bool:
        return bool(self.ray_image or self.env or self.compute_config or self.withdrawn_config)


def of(department: Department) -> TeamDefaults:
    """Its own, which may not be stored."""
    return TeamDefaults.objects.filter(department=department).first() or TeamDefaults(department=department)


def in_force(department: Department) -> DefaultsInForce:
    return in_force_for([department])[department]


def in_force_for(departments: Collection[Department]) -> dict[Department, DefaultsInForce]:
    links = Department.lineage.through.objects.filter(from_department__in=departments)
    stored = TeamDefaults.objects.filter(department__in=links.values("to_department"))
    rows = {each.pk: each for each in stored.select_related("compute_config")}
    parents = dict(links.values_list("to_department", "to_department__parent")) if rows else {}
    found = {}
    for department in departments:
        path = [department.pk]
        while above := parents.get(path[0]):
            path.insert(0, above)
        found[department] = _merged([rows[key] for key in path if key in rows], path)
    return found


def _merged(from_the_root: list[TeamDefaults], path: list[int]) -> DefaultsInForce:
    image, ray_image, env, config = "", "", dict[str, str](), None
    for each in from_the_root:
        image, ray_image = each.image or image, each.ray_image or each.image or ray_image
        env, config = env | each.env, each.compute_config or config
    if config and (config.is_archived or not (config.is_public or config.department_id in path)):
        return DefaultsInForce(image, ray_image, env, withdrawn_config=config)
    return DefaultsInForce(image, ray_image, env, config)


def managed_by(user: User) -> DepartmentQuerySet:
    """A personal queue has its department's."""
    return Department.objects.owned_by(user).filter(person=None).order_by("name")


def offered_configs(department: Department) -> list[LibraryItem]:
    """Those that all of its people may use."""
    configs = LibraryItem.objects.filter(kind=library.Kind.COMPUTE_CONFIG, is_archived=False)
    shared = configs.filter(is_public=True) | configs.filter(department__in=department.lineage.all())
    return list(shared.order_by("name"))


def image_prefixes(department: Department) -> list[list[str]]:
    """An owner's image must begin with one from each list."""
    return [each for each in department.lineage.values_list("default_image_prefixes", flat=True) if each]


@transaction.atomic
def change(department: Department, given: Mapping[str, Any], *, actor: User) -> None:
    """The parts that are given, for jobs that are submitted from now on. What stays as it is, is not checked again."""
    ledger.lock()
    if not department.lets_set_defaults(actor):
        raise PermissionDenied(f"You may not set the defaults of {department}.")
    defaults = of(department)
    before = as_given(defaults)
    changed = {key: value for key, value in given.items() if value != before[key]}
    if problems := list(_problems(department, changed, actor)):
        raise InputError.of(*problems)
    for key, value in changed.items():
        setattr(defaults, key, LibraryItem.objects.filter(name=value).first() if key == "compute_config" else value)
    if changed:
        defaults.save()
        changes = [_say_change(key, before[key], value) for key, value in changed.items()]
        audit.record(actor, "team-defaults.change", department, changes=changes)


def as_given(defaults: TeamDefaults) -> dict[str, Any]:
    config = defaults.compute_config.name if defaults.compute_config else ""
    return {"image": defaults.image, "ray_image": defaults.ray_image, "env": defaults.env, "compute_config": config}


def _say_change(key: str, before: Any, after: Any) -> list[str]:
    if key == "env":  # someone may have put a secret there
        names = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
        return [f"Variables ({', '.join(names)})", "", ""]
    return [key.replace("_", " ").capitalize(), before, after]


def _problems(department: Department, changed: Mapping[str, Any], actor: User) -> Iterator[Problem]:
    for key in (key for key in IMAGES if changed.get(key)):
        if why := _why_not_image(changed[key], [] if actor.is_operator else image_prefixes(department)):
            yield Problem(why, key)
    env = changed.get("env", {})
    yield from (Problem(message, "env") for message in team_variables.errors(env))
    for name in sorted(env.keys() - team_variables.without(env, department.profile.env).keys()):
        yield Problem(f"An operator has set {name} for this queue, and that value counts.", "env")
    if name := changed.get("compute_config"):
        config = next((each for each in offered_configs(department) if each.name == name), None)
        if config is None:
            yield Problem(f"There is no compute config “{name}” that all of {department} may use.", "compute_config")
        elif compute_configs.summary_of(config.versions.get(number=config.latest).text).placeholders:
            yield Problem(f"{name} has placeholders, which a job would have to fill.", "compute_config")


def _why_not_image(image: str, limits: list[list[str]]) -> str:
    try:
        check_image(image)
    except ValueError as error:
        return str(error)
    for prefixes in limits:
        if not any(_is_within(image, prefix) for prefix in prefixes):
            return f"Operators allow only images from {' or '.join(prefixes)} here."
    return ""


def _is_within(image: str, prefix: str) -> bool:
    """By whole parts, so that registry.example.com does not let in registry.example.com.example.net."""
    ends = ("/", "@", ":") if "/" in prefix else ("/",)
    return image == prefix or image.startswith(prefix if prefix.endswith(ends) else tuple(prefix + end for end in ends))


@dataclass(frozen=True)
class UsableConfig:
    entry: library.LibraryEntry
    summary: ConfigSummary
    default_in: list[str]  # of the user's queues


def usable_configs(user: User) -> list[UsableConfig]:
    """The compute configs that the user may name, with the defaults first."""
    queues = in_force_for(list(Department.objects.open_to(user).order_by("name")))
    defaults = [(each.compute_config.name, queue.name) for queue, each in queues.items() if each.compute_config]
    found = [
        UsableConfig(entry, compute_configs.summary_of(entry.text), [at for name, at in defaults if name == entry.name])
        for entry in library.entries(library.Kind.COMPUTE_CONFIG, user)
    ]
    return sorted(found, key=lambda each: not each.default_in)

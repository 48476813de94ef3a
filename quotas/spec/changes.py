"""The difference between two tree specs, in words for a preview and for the audit trail."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from decimal import Decimal
from typing import Any, NamedTuple

from portal.text.durations import say_duration
from portal.text.money import write_amount
from quotas.engine.resources import Resources, label, names_in, write
from quotas.engine.tree import Quota
from quotas.spec.departments import DepartmentSpec, TreeSpec, root_of, with_root_named

_QUOTA_WORDS = {"minimum": "guarantee", "maximum": "maximum", "lending_limit": "lending limit"}
_NAMESPACE_KEYS = {"namespace", "other_namespaces"}


class Change(NamedTuple):
    department: str
    field: str  # of `DepartmentSpec`; or "added" or "archived"
    what: str
    before: str = ""
    after: str = ""

    def __str__(self) -> str:
        amounts = f": {self.before or 'none'} → {self.after or 'none'}" if self.before or self.after else ""
        return f"{self.department}: {self.what}{amounts}"


def between(before: TreeSpec, after: TreeSpec) -> list[Change]:
    old_root, new_root = root_of(before).name, root_of(after).name
    changes = [Change(new_root, "name", "name", old_root, new_root)] if old_root != new_root else []
    before = with_root_named(before, new_root) if changes else before
    for name, new in after.items():
        if name not in before:
            changes.append(Change(name, "added", f"added inside {new.parent}"))
        old = before.get(name, DepartmentSpec(name, new.parent, person=new.person))
        if old != new:
            changes += _of_department(old, new)
    return changes + [Change(name, "archived", "archived") for name in before if name not in after]


def _of_department(old: DepartmentSpec, new: DepartmentSpec) -> Iterator[Change]:
    name = new.name
    yield from _of_quota(name, "quota", "", old.quota, new.quota)
    for cluster in sorted({*old.overrides, *new.overrides}):
        if (cluster in old.overrides) != (cluster in new.overrides):
            what = f"{'its own' if cluster in new.overrides else 'back to the usual'} limits on {cluster}"
            yield Change(name, "overrides", what)
        quotas = old.overrides.get(cluster, old.quota), new.overrides.get(cluster, new.quota)
        yield from _of_quota(name, "overrides", f" on {cluster}", *quotas)
    for member in _differing(old.members, new.members):
        yield Change(name, "members", f"role of {member}", old.members.get(member, ""), new.members.get(member, ""))
    if old.namespaces != new.namespaces:
        yield Change(name, "pod_profile", "namespaces", ", ".join(old.namespaces), ", ".join(new.namespaces))
    keys = _differing(old.pod_profile, new.pod_profile)
    if keys := [key for key in keys if key not in _NAMESPACE_KEYS or old.namespaces == new.namespaces]:
        yield Change(name, "pod_profile", f"pod profile ({', '.join(keys)})")  # its values may be private
    for setting in (each.name for each in fields(DepartmentSpec)):
        values = getattr(old, setting), getattr(new, setting)
        if values[0] != values[1] and not isinstance(values[0], Mapping | Quota):
            what = setting.removeprefix("is_").removesuffix("_s").replace("_", " ")
            yield Change(name, setting, what, *(_say(setting, value) for value in values))


def _of_quota(name: str, field: str, where: str, old: Quota, new: Quota) -> Iterator[Change]:
    for part, words in _QUOTA_WORDS.items():
        amounts: tuple[Resources, Resources] = getattr(old, part), getattr(new, part)
        for resource in names_in(*amounts):
            if amounts[0].get(resource) != amounts[1].get(resource):
                before, after = (write(resource, each[resource]) if resource in each else "" for each in amounts)
                yield Change(name, field, f"{label(resource)} {words}{where}", before, after)


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in {*old, *new} if old.get(key) != new.get(key))


def _say(setting: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, Decimal):
        return write_amount(value)
    if setting == "reserve_after_s":
        return say_duration(value)
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)

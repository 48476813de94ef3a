"""Following a cluster's Kueue objects: they become departments, with their quotas as that cluster's own limits."""

from dataclasses import replace
from typing import Any, cast

from django.db import transaction

from jobdeck.errors import InputError
from portal.text.yaml import Document
from quotas.accounting import ledger
from quotas.departments import revisions, store
from quotas.engine.tree import Tree
from quotas.formats.kueue.objects import NAME_ANNOTATION, Objects, sort_out
from quotas.formats.kueue.reader import read_tree
from quotas.models import Cluster, KueueSetup
from quotas.models.cluster import OwnSettings
from quotas.spec import rules
from quotas.spec.departments import DepartmentSpec, TreeSpec, find, root_of

_ADOPTED = ("parent", "order", "is_paused", "priority_factor")  # beside its limits on the cluster


@transaction.atomic
def adopt(cluster: Cluster, listed: list[dict[str, Any]]) -> KueueSetup | None:
    """What cannot be adopted leaves the last good state in place, and the reason on the record."""
    ledger.lock()
    if not Cluster.objects.filter(pk=cluster.pk, admission=Cluster.Admission.KUEUE).exists():
        return None
    setup, _ = KueueSetup.objects.get_or_create(cluster=cluster)
    before = store.load()
    try:
        objects = sort_out([Document(each) for each in listed])
        theirs = _their_tree(objects, root_of(before).name)
    except InputError as error:
        setup.problem = str(error)
    else:
        own = _without_kueue(before, setup)
        names = {name: found.name if (found := find(own, name)) else name for name in theirs}
        after = _merged(own, theirs, names, cluster.name)
        setup.created = sorted({*setup.created, *(after.keys() - own.keys())})
        setup.displaced = {
            name: _settings(own.get(name, DepartmentSpec(name, each.parent)), cluster.name)
            for name, each in after.items()
            if each != own.get(name)
        }
        revisions.record(before, _without_leftovers(after, set(setup.created) - set(names.values())), None)
        _describe(setup, objects, names)
    setup.save()
    return setup


def abandon(cluster: Cluster) -> list[str]:
    """Departments get back the settings that Kueue's replaced. Returns those that came from Kueue, and stay."""
    setup, before = KueueSetup.objects.filter(cluster=cluster).first(), store.load()
    if setup is None:
        return []
    revisions.record(before, _without_kueue(before, setup), None)
    setup.delete()
    return [name for name in setup.created if name in before]


def _settings(department: DepartmentSpec, cluster: str) -> OwnSettings:
    settings = {key: getattr(department, key) for key in _ADOPTED}
    return cast(OwnSettings, settings | {"limits": department.overrides.get(cluster)})


def _without_kueue(tree_spec: TreeSpec, setup: KueueSetup) -> TreeSpec:
    cluster, own = setup.cluster.name, dict(tree_spec)
    for name in setup.displaced.keys() & tree_spec.keys():
        earlier, each = setup.displaced[name], tree_spec[name]
        overrides = {key: quota for key, quota in each.overrides.items() if key != cluster}
        overrides |= {cluster: earlier["limits"]} if earlier["limits"] else {}
        settings: dict[str, Any] = {key: value for key, value in earlier.items() if key in _ADOPTED}
        own[name] = replace(each, overrides=overrides, **settings if each.parent else {})
    tree = Tree(own.values())  # a former parent may have been archived or moved since
    lost = [name for name in setup.displaced if name in own and name not in tree]
    return own | {name: replace(own[name], parent=tree.root.name) for name in lost}


def _their_tree(objects: Objects, root: str) -> TreeSpec:
    cohorts = {each.metadata.name for each, _ in objects.with_quota if each.kind == "Cohort"}
    cohorts |= {each.spec.parent for each, _ in objects.with_quota}
    for each, _ in objects.with_quota:
        # Kueue lets a ClusterQueue share its name with a Cohort, and allows longer names.
        if each.kind == "ClusterQueue" and (each.metadata.name in cohorts or each.department.lower() == root.lower()):
            each.metadata.annotations[NAME_ANNOTATION] = f"{each.department[:57]}-queue"
        each.metadata.annotations[NAME_ANNOTATION] = each.department[:63]
    tree_spec = read_tree(objects, {root: DepartmentSpec(root)}, may_replace_root=False).tree_spec
    if faults := [fault for fault in rules.faults(tree_spec) if fault.field in ("name", "parent")]:
        raise revisions.InvalidRevision(faults)
    return tree_spec


def _merged(own: TreeSpec, theirs: TreeSpec, names: dict[str, str], cluster: str) -> TreeSpec:
    """A department of the same name is the same department, and keeps its members and its pod profile."""
    root, adopted = root_of(own).name, set(names.values())
    queues = adopted - {names[each.parent] for each in theirs.values() if each.parent} - {root}
    # Jobs must be able to go to Kueue's queues, so nothing else stays inside one.
    after = {
        name: replace(each, parent=root) if each.parent in queues and not each.person else each
        for name, each in own.items()
    }
    for name, new in theirs.items():
        old = after.get(names[name], DepartmentSpec(name))
        merged = replace(old, overrides={**old.overrides, cluster: new.quota})
        if new.parent:
            merged = replace(merged, parent=names[new.parent], priority_factor=new.priority_factor)
            merged = replace(merged, order=new.order, is_paused=new.is_paused)
        after[old.name] = merged
    return after


def _without_leftovers(tree_spec: TreeSpec, gone: set[str]) -> TreeSpec:
    """What came from Kueue and is no longer there is archived, unless that would lose anything."""
    tree, bare = Tree(tree_spec.values()), gone - ledger.busy(gone)
    needed = [each for each in tree if each.name not in bare or each.members or each.pod_profile]
    kept = {department.name for each in needed for department in tree.path(each.name)}
    return {name: each for name, each in tree_spec.items() if name in kept}


def _describe(setup: KueueSetup, objects: Objects, names: dict[str, str]) -> None:
    spelt = {name.lower(): ours for name, ours in names.items()}
    implicit = {f"Cohort/{name}": spelt[name] for each, _ in objects.with_quota if (name := each.spec.parent) in spelt}
    declared = {f"{each.kind}/{each.metadata.name}": spelt[each.department.lower()] for each, _ in objects.with_quota}
    setup.departments = implicit | declared
    setup.local_queues = [
        {"namespace": each.metadata.namespace or "", "name": each.metadata.name, "department": setup.departments[key]}
        for each in objects.local_queues
        if (key := f"ClusterQueue/{each.spec.clusterQueue}") in setup.departments
    ]
    setup.flavors = {name: flavor.spec.nodeLabels for name, flavor in objects.flavors.items()}
    setup.priority_classes, setup.problem = objects.priority_classes, ""

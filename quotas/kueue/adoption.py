"""Following a cluster's Kueue objects: they become departments, with their quotas as that cluster's own limits."""

from dataclasses import asdict, replace
from typing import Any

from django.db import transaction

from portal.text.problems import InputError
from portal.text.yaml import Document
from quotas import ledger, revisions, store
from quotas.engine.tree import Order, Quota, Tree
from quotas.formats.kueue.objects import NAME_ANNOTATION, Objects, sort_out
from quotas.formats.kueue.reader import read_tree
from quotas.models import Claim, Cluster, KueueSetup
from quotas.outline import rules
from quotas.outline.departments import Department, Outline, find, root_of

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
            name: _settings(own.get(name, Department(name, each.parent)), cluster.name)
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


def _settings(department: Department, cluster: str) -> dict[str, Any]:
    limits = asdict(department.overrides[cluster]) if cluster in department.overrides else None
    return {key: getattr(department, key) for key in _ADOPTED} | {"limits": limits}


def _without_kueue(outline: Outline, setup: KueueSetup) -> Outline:
    cluster, own = setup.cluster.name, dict(outline)
    for name in setup.displaced.keys() & outline.keys():
        earlier, each = setup.displaced[name], outline[name]
        overrides = {key: quota for key, quota in each.overrides.items() if key != cluster}
        overrides |= {cluster: Quota(**earlier["limits"])} if earlier["limits"] else {}
        settings: dict[str, Any] = {key: earlier[key] for key in _ADOPTED} | {"order": Order(earlier["order"])}
        own[name] = replace(each, overrides=overrides, **settings if each.parent else {})
    tree = Tree(own.values())  # a former parent may have been archived or moved since
    lost = [name for name in setup.displaced if name in own and name not in tree]
    return own | {name: replace(own[name], parent=tree.root.name) for name in lost}


def _their_tree(objects: Objects, root: str) -> Outline:
    cohorts = {node.metadata.name for node, _ in objects.nodes if node.kind == "Cohort"}
    cohorts |= {node.spec.parent for node, _ in objects.nodes}
    for node, _ in objects.nodes:
        # Kueue lets a ClusterQueue share its name with a Cohort, and allows longer names.
        if node.kind == "ClusterQueue" and (node.metadata.name in cohorts or node.department.lower() == root.lower()):
            node.metadata.annotations[NAME_ANNOTATION] = f"{node.department[:57]}-queue"
        node.metadata.annotations[NAME_ANNOTATION] = node.department[:63]
    outline = read_tree(objects, {root: Department(root)}, may_replace_root=False).outline
    if faults := [fault for fault in rules.faults(outline) if fault.field in ("name", "parent")]:
        raise revisions.Faulty(faults)
    return outline


def _merged(own: Outline, theirs: Outline, names: dict[str, str], cluster: str) -> Outline:
    """A department of the same name is the same department, and keeps its members and its pod profile."""
    root, adopted = root_of(own).name, set(names.values())
    queues = adopted - {names[each.parent] for each in theirs.values() if each.parent} - {root}
    # Jobs must be able to go to Kueue's queues, so nothing else stays inside one.
    after = {
        name: replace(each, parent=root) if each.parent in queues and not each.person else each
        for name, each in own.items()
    }
    for name, new in theirs.items():
        old = after.get(names[name], Department(name))
        merged = replace(old, overrides={**old.overrides, cluster: new.quota})
        if new.parent:
            merged = replace(merged, parent=names[new.parent], priority_factor=new.priority_factor)
            merged = replace(merged, order=new.order, is_paused=new.is_paused)
        after[old.name] = merged
    return after


def _without_leftovers(outline: Outline, gone: set[str]) -> Outline:
    """What came from Kueue and is no longer there is archived, unless that would lose anything."""
    busy = Claim.objects.filter(tenant__name__in=gone, state__in=Claim.OPEN).values_list("tenant__name", flat=True)
    tree, bare = Tree(outline.values()), gone - set(busy)
    needed = [each for each in tree if each.name not in bare or each.members or each.pod_profile]
    kept = {node.name for each in needed for node in tree.path(each.name)}
    return {name: each for name, each in outline.items() if name in kept}


def _describe(setup: KueueSetup, objects: Objects, names: dict[str, str]) -> None:
    spelt = {name.lower(): ours for name, ours in names.items()}
    implicit = {f"Cohort/{name}": spelt[name] for node, _ in objects.nodes if (name := node.spec.parent) in spelt}
    declared = {f"{node.kind}/{node.metadata.name}": spelt[node.department.lower()] for node, _ in objects.nodes}
    setup.departments = implicit | declared
    setup.local_queues = [
        {"namespace": each.metadata.namespace, "name": each.metadata.name, "department": setup.departments[key]}
        for each in objects.local_queues
        if (key := f"ClusterQueue/{each.spec.clusterQueue}") in setup.departments
    ]
    setup.flavors = {name: flavor.spec.nodeLabels for name, flavor in objects.flavors.items()}
    setup.priority_classes, setup.problem = objects.priority_classes, ""

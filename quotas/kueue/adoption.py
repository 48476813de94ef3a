"""Following a cluster's Kueue objects: they become departments, with their quotas as that cluster's own limits."""

from dataclasses import replace
from typing import Any

from django.db import transaction

from portal.text.problems import InputError
from portal.text.yaml import Document
from quotas import ledger, revisions, store
from quotas.formats.kueue.objects import NAME_ANNOTATION, Objects, sort_out
from quotas.formats.kueue.reader import read_tree
from quotas.models import Cluster, KueueSetup
from quotas.outline import rules
from quotas.outline.departments import Department, Outline, find, outline_of, root_of


@transaction.atomic
def adopt(cluster: Cluster, listed: list[dict[str, Any]], *, has_jobset: bool) -> KueueSetup | None:
    """What cannot be adopted leaves the last good state in place, and the reason on the record."""
    ledger.lock()
    if not Cluster.objects.filter(pk=cluster.pk, admission=Cluster.Admission.KUEUE).exists():
        return None
    setup, _ = KueueSetup.objects.get_or_create(cluster=cluster)
    setup.has_jobset, before = has_jobset, store.load()
    try:
        objects = sort_out([Document(each) for each in listed])
        theirs = _their_tree(objects, root_of(before).name)
    except InputError as error:
        setup.problem = str(error)
    else:
        after = _merged(before, theirs, cluster.name)
        revisions.record(before, after, None)
        _describe(setup, objects, theirs, after)
    setup.save()
    return setup


def abandon(cluster: Cluster) -> None:
    """Its departments stay, with the limits that Kueue last had, and can be edited again."""
    KueueSetup.objects.filter(cluster=cluster).delete()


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


def _merged(before: Outline, theirs: Outline, cluster: str) -> Outline:
    """A department of the same name is the same department, and keeps its members and its pod profile."""
    after = outline_of(
        replace(each, overrides={name: quota for name, quota in each.overrides.items() if name != cluster})
        for each in before.values()
    )
    names = {name: found.name if (found := find(before, name)) else name for name in theirs}
    for name, new in theirs.items():
        old = after.get(names[name], Department(name))
        merged = replace(old, overrides={**old.overrides, cluster: new.quota})
        if new.parent:
            merged = replace(merged, parent=names[new.parent], priority_factor=new.priority_factor)
            merged = replace(merged, order=new.order, is_paused=new.is_paused, gives_personal_queues=False)
        after[old.name] = merged
    return after


def _describe(setup: KueueSetup, objects: Objects, theirs: Outline, after: Outline) -> None:
    def department(name: str) -> str:
        found = find(after, name)
        assert found
        return found.name

    named = {f"Cohort/{each.name}": department(each.name) for each in theirs.values() if each.parent}
    declared = {f"{node.kind}/{node.metadata.name}": department(node.department) for node, _ in objects.nodes}
    setup.departments = {key: name for key, name in named.items() if name not in declared.values()} | declared
    setup.local_queues = [
        {"namespace": each.metadata.namespace, "name": each.metadata.name, "department": setup.departments[key]}
        for each in objects.local_queues
        if (key := f"ClusterQueue/{each.spec.clusterQueue}") in setup.departments
    ]
    setup.flavors = {name: flavor.spec.nodeLabels for name, flavor in objects.flavors.items()}
    setup.priority_classes, setup.problem = objects.priority_classes, ""

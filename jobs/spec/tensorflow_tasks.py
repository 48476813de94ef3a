"""What the names of a TensorFlow job's groups mean. They are the roles of a TFJob."""

from collections.abc import Sequence

from jobs.spec.model import Group
from jobs.spec.notes import Notes

CHIEFS = ("chief", "master")


def task_type(group: Group) -> str:
    name = group.name.lower()
    return name if name in (*CHIEFS, "ps", "evaluator") else "worker"


def check(groups: Sequence[Group], notes: Notes) -> None:
    chiefs = [group for group in groups if task_type(group) in CHIEFS]
    if sum(group.count for group in chiefs) > 1:
        notes.error(chiefs[-1].path, "A TensorFlow job has at most one chief.")
    if groups and not chiefs and all(task_type(group) != "worker" for group in groups):
        notes.error(groups[0].path, "A TensorFlow job needs a chief or workers, since it ends when they do.")

"""Armada's queue files. They have members and a priority factor, but no quota."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from portal.text.yaml import Document
from quotas.formats.amounts import Part
from quotas.formats.proposal import Proposal, Target, parse
from quotas.spec.departments import GROUP_PREFIX, Role, TreeSpec

GROUP = "armadaproject.io"
_EXPLAINED = {
    "resourceLimits": "Armada itself ignores resourceLimits, and so does this import. Set a maximum in the tree.",
}


class _Subject(Part):
    kind: Annotated[Literal["user", "group"], BeforeValidator(lambda kind: str(kind).lower())]
    name: str


class _Permission(Part):
    subjects: list[_Subject] = []
    verbs: list[str] = []


class _Queue(Part):
    apiVersion: str
    kind: str
    name: str
    priorityFactor: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 1
    permissions: list[_Permission] = []
    userOwners: list[str] = []
    groupOwners: list[str] = []
    cordoned: bool = False


def read(documents: list[Document], current: TreeSpec, target: Target) -> Proposal:
    proposal = Proposal(dict(current))
    for document in documents:
        queue = parse(_Queue, document)
        existing = proposal.find(queue.name)
        members = dict(existing.members if existing else {})
        for member, role in _roles(queue, proposal.warnings):
            members[member] = members[member] if members.get(member) in role.or_higher else role
        settings = {"members": members, "priority_factor": queue.priorityFactor, "is_paused": queue.cordoned}
        proposal.put(queue.name, document.lines[()], **settings)
        proposal.warnings += [
            f"{queue.name}: {_EXPLAINED.get(key, f'{key} cannot carry over.')}" for key in queue.unknown
        ]
    return proposal


def _roles(queue: _Queue, warnings: list[str]) -> list[tuple[str, Role]]:
    roles = [(name, Role.OWNER) for name in [*queue.userOwners, *(GROUP_PREFIX + name for name in queue.groupOwners)]]
    for permission in queue.permissions:
        verbs = {verb.lower() for verb in permission.verbs}
        role = Role.MEMBER if "submit" in verbs else Role.VIEWER
        for subject in permission.subjects if verbs else ():
            roles.append((GROUP_PREFIX * (subject.kind == "group") + subject.name, role))
            if role is Role.VIEWER and verbs - {"watch"}:
                lost = ", ".join(sorted(verbs - {"watch"}))
                warnings.append(f"{queue.name}: {subject.name} may not submit, so becomes a viewer and loses {lost}.")
    return roles

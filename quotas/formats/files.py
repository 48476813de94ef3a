"""Quota files of any format: which one a text is, reading it against the current outline, and writing one."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

from portal.text import yaml
from portal.text.problems import InputError, Problem
from portal.text.yaml import Document
from quotas.engine.tree import Quota
from quotas.formats import armada, elastic_quota_tree
from quotas.formats.kueue import objects as kueue_objects
from quotas.formats.kueue import reader as kueue_reader
from quotas.formats.kueue import writer as kueue_writer
from quotas.formats.proposal import Proposal, Target
from quotas.outline import rules
from quotas.outline.departments import Department, Outline

ARMADA, KUEUE, ELASTIC_QUOTA_TREE = "armada", "kueue", "elasticquotatree"
MAX_VALUES = 200_000  # a thousand queues, as Kueue objects

_READERS: dict[str, Callable[[list[Document], Outline], Proposal]] = {
    ARMADA: armada.read,
    KUEUE: kueue_reader.read,
    ELASTIC_QUOTA_TREE: elastic_quota_tree.read,
}
WRITERS = {KUEUE: kueue_writer.write, ELASTIC_QUOTA_TREE: elastic_quota_tree.write}


def load(text: str) -> list[Document]:
    """Each item of a List, as `kubectl get -o yaml` prints one, counts as a document."""
    documents = []
    for document in yaml.load_all(text, max_values=MAX_VALUES):
        data = document.data
        is_list = (
            isinstance(data, dict) and str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list)
        )
        documents += [document.part(("items", n)) for n in range(len(data["items"]))] if is_list else [document]
    return documents


def format_of(document: Document) -> str | None:
    data = document.data if isinstance(document.data, dict) else {}
    group, kind = str(data.get("apiVersion")).partition("/")[0], data.get("kind")
    if kind == elastic_quota_tree.KIND:
        return ELASTIC_QUOTA_TREE
    return KUEUE if group == kueue_objects.GROUP else ARMADA if (group, kind) == (armada.GROUP, "Queue") else None


def read(documents: list[Document], current: Outline, target: Target) -> Proposal:
    """The outline as the file would leave it. It obeys the rules, as far as the current one does."""
    formats = {format_of(document) for document in documents} - {None}
    if len(formats) != 1:
        trouble = "This file mixes formats" if formats else "This is not a quota file"
        raise InputError(Problem(f"{trouble}. Give an ElasticQuotaTree, Kueue's objects or Armada's queues."))
    [name] = filter(None, formats)
    proposal = _READERS[name]([each for each in documents if format_of(each)], current)
    for other in (each for each in documents if not format_of(each)):
        proposal.warnings.append(f"The document on line {other.lines[()]} is not about quotas, and is left out.")
    if proposal.is_whole:
        _keep_what_the_format_loses(proposal, name, current, target)
    if faults := rules.new_faults(current, proposal.outline):
        raise InputError(*(Problem(fault.message, line=proposal.lines.get(fault.department)) for fault in faults))
    return proposal


def write(name: str, outline: Outline, target: Target) -> tuple[str, list[str]]:
    """The file, and what it could not hold."""
    objects, warnings = WRITERS[name](outline, target)
    return yaml.dump_all(objects), warnings


def _keep_what_the_format_loses(proposal: Proposal, name: str, current: Outline, target: Target) -> None:
    """Where the file says what an export would say, the current setting stays, since it may be the more exact."""
    exported = [Document(each) for each in WRITERS[name](current, target)[0]]
    echo = _READERS[name](exported, current).outline
    for key in proposal.lines.keys() & echo.keys() & current.keys():
        new, echoed, old = proposal.outline[key], echo[key], current[key]
        same = [each.name for each in fields(Department) if getattr(new, each.name) == getattr(echoed, each.name)]
        parts = {
            part.name: _merged(*(getattr(each.quota, part.name) for each in (new, echoed, old)))
            for part in fields(Quota)
        }
        proposal.outline[key] = replace(new, **{name: getattr(old, name) for name in same} | {"quota": Quota(**parts)})


def _merged(new: Mapping[str, Any], echoed: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {key: (old if new.get(key) == echoed.get(key) else new).get(key) for key in {**old, **new}}
    return {key: value for key, value in chosen.items() if value is not None}

"""Quota files of any format: which one a text is, reading it against the current tree spec, and writing one."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

from jobdeck.errors import InputError, Problem
from jobdeck.text.files import MAX_QUOTA_BYTES, too_large
from portal.text import large_yaml, yaml
from portal.text.yaml import Document
from quotas.engine.tree import Quota
from quotas.formats import armada, elastic_quota_tree
from quotas.formats.kueue import objects as kueue_objects
from quotas.formats.kueue import reader as kueue_reader
from quotas.formats.kueue import writer as kueue_writer
from quotas.formats.proposal import MOST_PROBLEMS, Proposal, Target, some_of
from quotas.spec import rules
from quotas.spec.departments import DepartmentSpec, TreeSpec

ARMADA, KUEUE, ELASTIC_QUOTA_TREE = "armada", "kueue", "elasticquotatree"
MAX_VALUES = 2_000_000  # 200 for each department of the largest tree
MAX_DEPTH = 2 * rules.MAX_DEPTH + 20  # an ElasticQuotaTree nests a list and a mapping for each level
MAX_TYPED_BYTES = 64 * 1024  # the parser with the better words for mistakes takes about a second for this

_READERS: dict[str, Callable[[list[Document], TreeSpec, Target], Proposal]] = {
    ARMADA: armada.read,
    KUEUE: kueue_reader.read,
    ELASTIC_QUOTA_TREE: elastic_quota_tree.read,
}
WRITERS = {KUEUE: kueue_writer.write, ELASTIC_QUOTA_TREE: elastic_quota_tree.write}


def load(text: str) -> list[Document]:
    """Each item of a List, as `kubectl get -o yaml` prints one, counts as a document."""
    size = len(text.encode(errors="replace")) - text.count("\r\n")  # a browser sends each line's end as both
    if size > MAX_QUOTA_BYTES:
        raise InputError(too_large(MAX_QUOTA_BYTES))
    if size <= MAX_TYPED_BYTES:
        loaded = yaml.load_all(text, max_values=MAX_TYPED_BYTES, max_depth=MAX_DEPTH)
    else:  # aliases may not make of a small file what only a large one could be
        loaded = large_yaml.load_all(text, max_values=min(MAX_VALUES, size), max_depth=MAX_DEPTH)
    return [item for document in loaded for item in _items(document)]


def _items(document: Document) -> list[Document]:
    data = document.data
    if not (isinstance(data, dict) and str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list)):
        return [document]
    items = [Document(each) for each in data["items"]]
    for path, line in document.lines.items():  # in one pass, where `Document.part` would take one for each item
        if len(path) > 1 and path[0] == "items" and isinstance(path[1], int) and path[1] < len(items):
            items[path[1]].lines[path[2:]] = line
    return items


def format_of(document: Document) -> str | None:
    data = document.data if isinstance(document.data, dict) else {}
    group, kind = str(data.get("apiVersion")).partition("/")[0], data.get("kind")
    if kind == elastic_quota_tree.KIND:
        return ELASTIC_QUOTA_TREE
    return KUEUE if group == kueue_objects.GROUP else ARMADA if (group, kind) == (armada.GROUP, "Queue") else None


def read(documents: list[Document], current: TreeSpec, target: Target) -> Proposal:
    """The tree spec as the file would leave it. It obeys the rules, as far as the current one does."""
    formats = {format_of(document) for document in documents} - {None}
    if len(formats) != 1:
        trouble = "This file mixes formats" if formats else "This is not a quota file"
        raise InputError(f"{trouble}. Give an ElasticQuotaTree, Kueue's objects or Armada's queues.")
    [name] = filter(None, formats)
    proposal = _READERS[name]([each for each in documents if format_of(each)], current, target)
    if others := [str(each.lines.get((), 1)) for each in documents if not format_of(each)]:
        proposal.warnings.append(f"What starts on line {some_of(others)} is not about quotas, and is left out.")
    if proposal.is_whole:
        _keep_what_the_format_loses(proposal, name, current, target)
    if faults := rules.new_faults(current, proposal.tree_spec)[:MOST_PROBLEMS]:
        raise InputError.of(*(Problem(fault.message, line=proposal.lines.get(fault.department)) for fault in faults))
    was, will_be = (
        {each.parent for each in tree.values() if not each.person} for tree in (current, proposal.tree_spec)
    )
    if divided := [name for name, each in current.items() if each.parent and name in will_be and name not in was]:
        proposal.warnings.append(f"Queues are put inside {some_of(divided)}, so new jobs must name one of those.")
    return proposal


def write(name: str, tree_spec: TreeSpec, target: Target) -> tuple[str, list[str]]:
    """The file, and what it could not hold."""
    objects, warnings = WRITERS[name](tree_spec, target)
    text = large_yaml.dump_all(objects)
    if len(text) > MAX_QUOTA_BYTES:
        warnings.append(f"{too_large(MAX_QUOTA_BYTES)} It cannot be imported again.")
    return text, warnings


def _keep_what_the_format_loses(proposal: Proposal, name: str, current: TreeSpec, target: Target) -> None:
    """Where the file says what an export would say, the current setting stays, since it may be the more exact."""
    exported = [Document(each) for each in WRITERS[name](current, target)[0]]
    echo = _READERS[name](exported, current, target).tree_spec
    for key in proposal.lines.keys() & echo.keys() & current.keys():
        new, echoed, old = proposal.tree_spec[key], echo[key], current[key]
        same = [each.name for each in fields(DepartmentSpec) if getattr(new, each.name) == getattr(echoed, each.name)]
        parts = {
            part.name: _merged(*(getattr(each.quota, part.name) for each in (new, echoed, old)))
            for part in fields(Quota)
        }
        proposal.tree_spec[key] = replace(
            new, **{name: getattr(old, name) for name in same} | {"quota": Quota(**parts)}
        )


def _merged(new: Mapping[str, Any], echoed: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {key: (old if new.get(key) == echoed.get(key) else new).get(key) for key in {**old, **new}}
    return {key: value for key, value in chosen.items() if value is not None}

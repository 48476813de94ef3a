"""Templates and compute configs by name: finding them, and what their authors do to them."""

import contextlib
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F

from jobdeck.errors import InputError, Problem
from jobdeck.text.amounts import say_count
from jobs.models import LibraryItem, LibraryVersion, Schedule
from jobs.models.library import TemplateSummary
from jobs.spec import placeholders, template_drafts
from jobs.spec.manifests.reader import is_manifest, type_of
from jobs.spec.manifests.supported import JOB, MANIFEST_KINDS
from jobs.spec.submission import ReadContext, is_compute_config
from jobs.spec.templates import Template, documents_of, gallery, read_template
from jobs.spec.unfilled_placeholders import NAME_PLACEHOLDER
from jobs.uploads import listing, store
from jobs.uploads.listing import UploadListing
from portal.core import audit
from portal.core.models import User
from portal.text.names import check_short_name
from quotas.accounting import ledger
from quotas.formats.kueue.objects import QUEUE_LABEL
from quotas.models import Cluster, Department

Kind = LibraryItem.Kind


@lru_cache(maxsize=256)
def summarise(text: str) -> TemplateSummary:
    try:
        template = read_template(text)
    except InputError:  # it was stored under an earlier release's rules
        return TemplateSummary(description="It cannot be used until its author corrects it.")
    parameters = {name: each.model_dump(mode="json") for name, each in template.parameters.items()}
    types = [type_of(document) for document in placeholders.load_all(text) if is_manifest(document)]
    return TemplateSummary(template.title, template.description, template.icon, parameters, types)


@dataclass(frozen=True)
class TemplateCode:
    """The uploads that a template carries, as a request names them."""

    upload: str = ""
    build_upload: str = ""

    def __bool__(self) -> bool:
        return bool(self.upload or self.build_upload)

    @staticmethod
    def of(version: LibraryVersion | None) -> "TemplateCode":
        return TemplateCode(version.upload_id or "", version.build_upload_id or "") if version else TemplateCode()

    def listing(self) -> UploadListing | None:
        return listing.of(self.upload, self.build_upload) if self else None


@dataclass(frozen=True)
class LibraryEntry:
    name: str
    version: int | None  # none for a built-in template
    text: str
    stored_summary: TemplateSummary | None = None
    code: TemplateCode = TemplateCode()

    @property
    def template(self) -> Template:
        return read_template(self.text)

    @property
    def summary(self) -> TemplateSummary:
        return self.stored_summary or summarise(self.text)

    @property
    def is_manifest(self) -> bool:
        return bool(self.summary.manifest_types)

    def is_served_by(self, served: set[str]) -> bool:
        return (MANIFEST_KINDS.keys() & self.summary.manifest_types) <= served | {JOB}

    @property
    def own_name(self) -> str:
        """What it calls its job, as written. Blank if it leaves that to whoever submits it, as a pipeline does."""
        if len(documents_of(self.text)) > 1:
            return ""
        name = _written(self.text, "name") or _written(self.text, "metadata", "name")
        return "" if NAME_PLACEHOLDER in name else name

    @property
    def has_own_queue(self) -> bool:
        places = [("queue",), ("metadata", "labels", QUEUE_LABEL), ("metadata", "namespace")]
        return any(_written(self.text, *place) for place in places)

    @property
    def priority_parameter(self) -> str:
        """The parameter that is its job's priority, if one is."""
        written = _written(self.text, "priority")
        return next((name for name in self.template.parameters if written == f"${{{name}}}"), "")


@lru_cache(maxsize=16)
def _data(text: str) -> Any:
    return placeholders.load_all(text)[0].data


def _written(text: str, *path: str) -> str:
    value = _data(text)
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def find(kind: Kind, reference: str, user: User) -> LibraryEntry | None:
    """By `name`, or `name:version`."""
    name, _, number = reference.strip().lower().partition(":")
    if not name.isprintable() or not (number == "" or (number.isdecimal() and len(number) < 9)):
        return None
    items = LibraryItem.objects.visible_to(user).filter(kind=kind, name=name, is_archived=False)
    versions = LibraryVersion.objects.filter(item__in=items, **{"number": int(number)} if number else {})
    version = versions.filter(is_code_deleted=False).order_by("number").last()
    if version:  # it may be older than a built-in template of its name
        return LibraryEntry(name, version.number, version.text, code=TemplateCode.of(version))
    is_built_in = kind == Kind.TEMPLATE and name in gallery() and not number
    return LibraryEntry(name, None, gallery()[name]) if is_built_in else None


def as_used(name: str, version: int | None, text: str, user: User) -> LibraryEntry:
    """The version that a job or a schedule has a copy of. It has its code only while the user may see the template."""
    found = find(Kind.TEMPLATE, f"{name}:{version}", user) if version else None
    return LibraryEntry(name, version, text, code=found.code if found else TemplateCode())


def entries(kind: Kind, user: User) -> list[LibraryEntry]:
    """The latest version of everything that the user may use."""
    items = LibraryItem.objects.visible_to(user).filter(kind=kind, is_archived=False)
    latest = LibraryVersion.objects.filter(item__in=items, number=F("item__latest")).order_by("item__name")
    built_in = [LibraryEntry(name, None, text) for name, text in gallery().items() if kind == Kind.TEMPLATE]
    stored = []
    columns = ("item__name", "number", "text", "item__summary", "upload", "build_upload")
    for name, number, text, summary, *uploads in latest.values_list(*columns):
        if summary is None:
            summary = summarise(text)
            LibraryItem.objects.filter(name=name, latest=number).update(summary=summary)
        stored.append(LibraryEntry(name, number, text, summary, TemplateCode(*(each or "" for each in uploads))))
    hidden = {entry.name for entry in stored}
    return [entry for entry in built_in if entry.name not in hidden] + stored


def read_context(user: User, cluster: str) -> ReadContext:
    @cache
    def stored_compute_config(reference: str) -> str | None:
        entry = find(Kind.COMPUTE_CONFIG, reference, user)
        return entry.text if entry else None

    return ReadContext(cluster, stored_compute_config)


def default_department(user: User) -> Department | None:
    """An operator's work belongs to no department unless they say so."""
    owned = [] if user.is_operator else list(Department.objects.owned_by(user).order_by("name"))
    if len(owned) > 1:
        raise InputError(f"Say whose it is: {', '.join(map(str, owned))}.", "department")
    return next(iter(owned), None)


def check(text: str, user: User) -> list[Problem]:
    return template_drafts.check(
        text, read_context(user, Cluster.objects.open().values_list("name", flat=True).first() or "")
    )


def save(
    name: str,
    text: str,
    *,
    department: Department | None,
    is_public: bool,
    code: TemplateCode | None = None,
    actor: User,
) -> tuple[LibraryItem, list[Problem]]:
    """Store the item's next version, unless it is the latest already. Returns warnings too.

    Without `code` it carries the same as before, and with an empty one it carries none.
    """
    if not (actor.is_operator or (department and department in Department.objects.owned_by(actor))):
        raise PermissionDenied("Only operators and a department's owners write its templates.")
    try:
        check_short_name(name)
    except ValueError as error:
        raise InputError(str(error), "name") from None
    warnings, template = check(text, actor), read_template(text)
    kind = Kind.COMPUTE_CONFIG if is_compute_config(placeholders.load_all(text)[0]) else Kind.TEMPLATE

    with transaction.atomic():
        ledger.lock()  # so that two authors cannot take one name or version number
        item = LibraryItem.objects.filter(name=name).first() or LibraryItem(name=name, kind=kind)
        is_taken = item not in LibraryItem.objects.editable_by(actor) if item.pk else name in gallery()
        if is_taken:
            raise name_taken(name, department)
        if item.kind != kind:
            raise InputError(f"{name} is a {item.get_kind_display().lower()}, and this is not.", "name")
        latest = item.versions.get(number=item.latest) if item.pk else None
        code = TemplateCode.of(latest) if code is None else code
        _hold_code(item, code, text, actor)
        is_new_version = latest is None or (latest.text, TemplateCode.of(latest)) != (text, code)
        item.department, item.is_public, item.is_archived = department, is_public, False
        item.latest += is_new_version
        item.title, item.summary = template.title or name, summarise(text)
        _require_usable_compute_configs(item, text, actor)
        item.save()
        if is_new_version:
            uploads = {"upload_id": code.upload or None, "build_upload_id": code.build_upload or None}
            item.versions.create(number=item.latest, text=text, author=actor, **uploads)
        details = {"code": code.upload or code.build_upload} if code else {}
        audit.record(actor, "library.save", item, version=item.latest, is_public=item.is_public, **details)
    if not code and template_drafts.names_local_paths(text):
        warnings.append(Problem("It names local files and carries no code, so each user has to bring their own."))
    return item, warnings + _stranded_templates(item)


def name_taken(name: str, department: Department | None) -> InputError:
    example = f", such as {department.name.lower()}-{name}" if department else ""
    return InputError(
        f"The name {name} is taken. All teams share one set of names, so choose another{example}.", "name"
    )


def _hold_code(item: LibraryItem, code: TemplateCode, text: str, actor: User) -> None:
    if code and (item.kind != Kind.TEMPLATE or all(map(is_manifest, documents_of(text)))):
        raise InputError("A compute config or a manifest cannot carry code.", "upload")
    require_readable(code, item, actor)
    store.lock_against_expiry(code.upload, code.build_upload)


def require_readable(code: TemplateCode, item: LibraryItem | None, author: User) -> None:
    """Nobody can share an upload that they could not read. Its authors read a template's even while it is archived."""
    carried = item.versions.values_list("upload", "build_upload") if item and item.pk else []
    for key in {code.upload, code.build_upload} - {"", *chain.from_iterable(carried)}:
        store.find(key, author)


def _compute_configs_named(text: str) -> set[str]:
    """With each value that a choice could give them."""
    template, written = read_template(text), []
    for data in (each.data for each in documents_of(text)):
        by_cluster = data.get("compute_configs")
        written += [data.get("compute_config"), *(by_cluster.values() if isinstance(by_cluster, dict) else [])]
    choices = [{name: choice} for name, each in template.parameters.items() for choice in each.choices]
    return {
        str(placeholders.fill(reference, template.defaults | choice)).strip().lower().partition(":")[0]
        for reference in written
        if isinstance(reference, str)
        for choice in [{}, *choices]
    }


def _require_usable_compute_configs(item: LibraryItem, text: str, actor: User) -> None:
    configs = LibraryItem.objects.visible_to(actor).filter(kind=Kind.COMPUTE_CONFIG, is_archived=False)
    for config in configs.filter(name__in=_compute_configs_named(text)):
        if not config.reaches_all_users_of(item):
            trouble = f"It is for {item.audience}, but its compute config {config} is for {config.audience}."
            raise InputError(f"{trouble} Share that first, or write it into the template.", "is_public")


def _stranded_templates(config: LibraryItem) -> list[Problem]:
    """Its owners may take a compute config back, so this only warns."""
    if config.kind != Kind.COMPUTE_CONFIG or config.is_public:
        return []
    templates = LibraryVersion.objects.filter(item__kind=Kind.TEMPLATE, item__is_archived=False)
    count = 0
    for version in templates.filter(number=F("item__latest"), text__icontains=config.name).select_related("item"):
        with contextlib.suppress(InputError):
            count += config.name in _compute_configs_named(version.text) and not config.reaches_all_users_of(
                version.item
            )
    return [Problem(f"It is named by {say_count(count, 'template')} that not all users can now run.")] if count else []


@transaction.atomic
def archive(item: LibraryItem, *, actor: User) -> None:
    """It can no longer be used. Its jobs keep their own copy, and saving it again brings it back."""
    if not LibraryItem.objects.editable_by(actor).filter(pk=item.pk).update(is_archived=True):
        raise PermissionDenied("Only operators and a department's owners write its templates.")
    audit.record(actor, "library.archive", item)


@transaction.atomic
def delete_earlier_code(item: LibraryItem, *, actor: User) -> tuple[list[int], list[int]]:
    """The versions that lost their code and can no longer be run, and those that keep it for a schedule."""
    ledger.lock()
    if not LibraryItem.objects.editable_by(actor).filter(pk=item.pk).exists():
        raise PermissionDenied("Only operators and a department's owners write its templates.")
    latest, *earlier = item.versions.defer("text").order_by("-number")
    numbers = sorted(
        each.number for each in earlier if TemplateCode.of(each) not in (TemplateCode(), TemplateCode.of(latest))
    )
    scheduled = set(Schedule.objects.filter(template=item.name).values_list("template_version", flat=True))
    if deleted := [number for number in numbers if number not in scheduled]:
        item.versions.filter(number__in=deleted).update(upload=None, build_upload=None, is_code_deleted=True)
        audit.record(actor, "library.delete-code", item, versions=deleted)
    return deleted, [number for number in numbers if number in scheduled]

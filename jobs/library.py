"""Templates and compute configs by name: finding them, and what their authors do to them."""

from dataclasses import dataclass
from functools import cache, lru_cache

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F

from jobs.models import LibraryItem, LibraryVersion
from jobs.spec import drafts, placeholders
from jobs.spec.native.kinds import JOB, NATIVE_KINDS
from jobs.spec.native.reader import is_manifest, type_of
from jobs.spec.submission import Surroundings, is_compute_config
from jobs.spec.templates import Template, gallery, read_template
from portal.core import audit
from portal.core.models import User
from portal.text.names import check_short_name
from portal.text.problems import InputError, Problem
from quotas import ledger
from quotas.models import Cluster, Tenant

Kind = LibraryItem.Kind


@dataclass(frozen=True)
class Entry:
    name: str
    version: int | None  # none for a built-in template
    text: str

    @property
    def template(self) -> Template:
        return read_template(self.text)

    @property
    def is_manifest(self) -> bool:
        return bool(_manifest_types(self.text))

    def is_served_by(self, served: set[str]) -> bool:
        return (_manifest_types(self.text) & NATIVE_KINDS.keys()) <= served | {JOB}


@lru_cache(maxsize=256)
def _manifest_types(text: str) -> frozenset[str]:
    return frozenset(type_of(document) for document in placeholders.load_all(text) if is_manifest(document))


def find(kind: Kind, reference: str, user: User) -> Entry | None:
    """By `name`, or `name:version`."""
    name, _, number = reference.strip().lower().partition(":")
    if kind == Kind.TEMPLATE and name in gallery() and not number:
        return Entry(name, None, gallery()[name])
    if not name.isprintable() or not (number == "" or (number.isdecimal() and len(number) < 9)):
        return None
    items = LibraryItem.objects.visible_to(user).filter(kind=kind, name=name, is_archived=False)
    versions = LibraryVersion.objects.filter(item__in=items, **{"number": int(number)} if number else {})
    version = versions.order_by("number").last()
    return Entry(name, version.number, version.text) if version else None


def entries(kind: Kind, user: User) -> list[Entry]:
    """The latest version of everything that the user may use."""
    items = LibraryItem.objects.visible_to(user).filter(kind=kind, is_archived=False)
    latest = LibraryVersion.objects.filter(item__in=items, number=F("item__latest")).order_by("item__name")
    built_in = [Entry(name, None, text) for name, text in gallery().items() if kind == Kind.TEMPLATE]
    return built_in + [Entry(*row) for row in latest.values_list("item__name", "number", "text")]


def surroundings(user: User, cluster: str) -> Surroundings:
    @cache
    def stored_compute_config(reference: str) -> str | None:
        entry = find(Kind.COMPUTE_CONFIG, reference, user)
        return entry.text if entry else None

    return Surroundings(cluster, stored_compute_config)


def default_department(user: User) -> Tenant | None:
    """An operator's work belongs to no department unless they say so."""
    owned = [] if user.is_operator else list(Tenant.objects.owned_by(user).order_by("name"))
    if len(owned) > 1:
        raise InputError(Problem(f"Say whose it is: {', '.join(map(str, owned))}.", "department"))
    return next(iter(owned), None)


def check(text: str, user: User) -> list[Problem]:
    return drafts.check(text, surroundings(user, Cluster.objects.open().values_list("name", flat=True).first() or ""))


def save(
    name: str, text: str, *, department: Tenant | None, is_public: bool, actor: User
) -> tuple[LibraryItem, list[Problem]]:
    """Store the text as the item's next version, unless it is the latest already. Returns warnings too."""
    if not (actor.is_operator or (department and department in Tenant.objects.owned_by(actor))):
        raise PermissionDenied("Only operators and a department's owners write its templates.")
    try:
        check_short_name(name)
    except ValueError as error:
        raise InputError(Problem(str(error), "name")) from None
    warnings, template = check(text, actor), read_template(text)
    kind = Kind.COMPUTE_CONFIG if is_compute_config(placeholders.load_all(text)[0]) else Kind.TEMPLATE

    with transaction.atomic():
        ledger.lock()  # so that two authors cannot take one name or version number
        item = LibraryItem.objects.filter(name=name).first() or LibraryItem(name=name, kind=kind)
        if name in gallery() or (item.pk and item not in LibraryItem.objects.editable_by(actor)):
            raise InputError(Problem(f"The name {name} is taken.", "name"))
        if item.kind != kind:
            raise InputError(Problem(f"{name} is a {item.get_kind_display().lower()}, and this is not.", "name"))
        is_new_text = not (item.pk and item.versions.filter(number=item.latest, text=text).exists())
        item.department, item.is_public, item.is_archived = department, is_public or department is None, False
        item.latest += is_new_text
        item.title = template.title or name
        item.save()
        if is_new_text:
            item.versions.create(number=item.latest, text=text, author=actor)
        audit.record(actor, "library.save", item, version=item.latest, is_public=item.is_public)
    return item, warnings


@transaction.atomic
def archive(item: LibraryItem, *, actor: User) -> None:
    """It can no longer be used. Its jobs keep their own copy, and saving it again brings it back."""
    if not LibraryItem.objects.editable_by(actor).filter(pk=item.pk).update(is_archived=True):
        raise PermissionDenied("Only operators and a department's owners write its templates.")
    audit.record(actor, "library.archive", item)

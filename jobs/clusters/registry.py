"""What operators do to clusters: add, test, change, drain and remove. Forms and REST both come through here."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from django.conf import settings
from django.db import transaction
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from jobdeck.errors import InputError
from jobs.backends.base import BackendError
from jobs.clusters import inventory
from jobs.clusters.connections import api_of, queue_namespaces
from jobs.spec.manifests.supported import JOBSET, RAYJOB
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from portal.text import names
from portal.text.quantities import MAX_BYTES, MAX_MILLICORES, MIB
from portal.text.validation import validated
from quotas.accounting import ledger
from quotas.models import Cluster, Department
from quotas.signals import capacity_changed
from quotas.spec.pod_profile import Namespace, ObjectName

if TYPE_CHECKING:
    from jobs.backends.kubernetes.permissions import Permission

MOST_NAMESPACES_TESTED = 50
_NEEDS = {Cluster.Shape.JOBSET: JOBSET, Cluster.Shape.RAYJOB: RAYJOB}


def _prefix(text: str) -> str:
    if text.startswith("system:") or not re.fullmatch(r"[!-~]{0,100}", text):
        raise ValueError("Use a short prefix without spaces, such as oidc:. It cannot start with system:.")
    return text


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: Literal["open", "drained"]
    default_namespace: Namespace
    shape: Literal["jobs", "jobset", "rayjob"]
    login_hint: Annotated[str, Field(max_length=500)]
    impersonates: bool
    impersonation_prefix: Annotated[str, AfterValidator(_prefix)]
    excluded_nodes: Annotated[list[ObjectName], Field(max_length=200), AfterValidator(lambda given: sorted(set(given)))]
    prometheus_url: Annotated[
        str, Field(max_length=500), AfterValidator(lambda text: text and names.check_web_address(text))
    ]
    checkpoint_storage_class: Annotated[str, AfterValidator(lambda text: text and names.check_object_name(text))]
    checkpoint_size: Annotated[int, Field(ge=MIB, le=MAX_BYTES)]
    builder_image: Annotated[str, AfterValidator(lambda text: text and names.check_image(text))]
    build_namespace: Annotated[str, AfterValidator(lambda text: text and names.check_namespace(text))]
    build_cpu: Annotated[int, Field(ge=1, le=MAX_MILLICORES)]
    build_memory: Annotated[int, Field(ge=64 * MIB, le=MAX_BYTES)]


@dataclass(frozen=True)
class Checkup:
    error: str = ""
    missing: list["Permission"] = field(default_factory=list)
    missing_namespaces: list[str] = field(default_factory=list)

    @property
    def is_usable(self) -> bool:
        return not (self.error or self.missing_namespaces or any(each.is_required for each in self.missing))


def locate(kubeconfig: str, context: str, in_cluster: bool) -> dict[str, object]:
    """The fields that say where a cluster is."""
    from jobs.backends.kubernetes import credentials  # slow to import

    context, namespace = credentials.context_and_namespace(
        credentials.CredentialSource(kubeconfig, context, in_cluster)
    )
    place = {"kubeconfig": kubeconfig, "context": context, "is_in_cluster": in_cluster}
    return {"backend": Cluster.Backend.KUBERNETES, "default_namespace": namespace, **place}


def add(
    name: str, *, kubeconfig: str = "", context: str = "", in_cluster: bool = False, actor: User
) -> tuple[Cluster, Checkup]:
    """It starts drained unless its test passes. Adding a removed one's name brings that back."""
    require_operator(actor)
    place = check_new(name, kubeconfig=kubeconfig, context=context, in_cluster=in_cluster)
    with transaction.atomic():
        ledger.lock()
        where = _require_unknown(name, place)
        fresh = {"state": Cluster.State.DRAINED, "is_from_startup": False, "trouble": "", "error": ""}
        cluster, _ = Cluster.objects.update_or_create(name=name, defaults=place | fresh)
        audit.record(actor, "cluster.add", cluster, **where)
    checkup = test(cluster, actor=actor)
    if checkup.is_usable:
        change(cluster, {"state": Cluster.State.OPEN.value}, actor=actor)
    return cluster, checkup


def check_new(name: str, *, kubeconfig: str, context: str, in_cluster: bool) -> dict[str, object]:
    """All that `add` would refuse. It returns where the cluster is, and does not call it."""
    if not re.fullmatch(r"[A-Za-z0-9][-\w]{0,62}", name, re.ASCII) or name in ("local", "new"):
        raise InputError("Use up to 63 letters, digits, hyphens and underscores, and not “local” or “new”.", "name")
    _require_free(name)
    _check_source(kubeconfig, in_cluster)
    try:
        place = locate(kubeconfig, context, in_cluster)
    except BackendError as error:
        raise InputError(str(error), "in_cluster" if in_cluster else "kubeconfig") from None
    _require_unknown(name, place)
    return place


def _require_free(name: str) -> None:
    if Cluster.objects.registered().filter(name__iexact=name).exists():
        raise InputError(f"There already is a cluster named {name}.", "name")


def _require_unknown(name: str, place: dict[str, object]) -> dict[str, object]:
    _require_free(name)
    where = {key: place[key] for key in ("kubeconfig", "context", "is_in_cluster")}
    if twin := Cluster.objects.registered().filter(**where).first():
        raise InputError(f"That is cluster {twin} already.", "in_cluster" if where["is_in_cluster"] else "context")
    return where


def _check_source(kubeconfig: str, in_cluster: bool) -> None:
    """A kubeconfig can name a program to run, so it has to be a file that the operator put there."""
    if bool(kubeconfig) == in_cluster:
        raise InputError("Give either a kubeconfig or the portal's own identity.", "kubeconfig")
    if kubeconfig and not (kubeconfig.startswith("/") and kubeconfig.isprintable() and len(kubeconfig) < 1000):
        message = "Give the absolute path of a file on the portal's machine. A kubeconfig's text is never taken."
        raise InputError(message, "kubeconfig")
    written_by_jobs = [settings.DATA_DIR.resolve() / name for name in ("runs", "volumes")]
    if kubeconfig and any(Path(kubeconfig).resolve().is_relative_to(folder) for folder in written_by_jobs):
        raise InputError("Jobs and uploads write to that folder. Keep the file elsewhere.", "kubeconfig")


def test(cluster: Cluster, *, actor: User) -> Checkup:
    require_operator(actor)
    return check_up(cluster)


def check_up(cluster: Cluster) -> Checkup:
    if cluster.is_local:
        return Checkup()
    from jobs.backends.kubernetes import permissions

    namespaces = sorted(queue_namespaces(cluster))[:MOST_NAMESPACES_TESTED]
    try:
        inventory.discover(cluster)
        needed = permissions.needed(
            namespaces,
            cluster.serves,
            kueue=cluster.uses_kueue,
            impersonates=cluster.impersonates,
            checkpoints=bool(cluster.checkpoint_storage_class),
        )
        missing = permissions.missing(api_of(cluster), needed)
        absent = [each for each in namespaces if permissions.lacks_namespace(api_of(cluster), each)]
    except BackendError as error:
        return Checkup(str(error))
    inventory.measure(cluster)
    return Checkup(missing=missing, missing_namespaces=absent)


@transaction.atomic
def change(cluster: Cluster, changes: dict[str, Any], *, actor: User) -> None:
    require_operator(actor)
    before = {key: getattr(cluster, key) for key in Settings.model_fields}
    after = validated(Settings, before | changes).model_dump()
    changed = {key: value for key, value in after.items() if value != before[key]}
    if (needed := _NEEDS.get(changed.get("shape", ""))) and needed not in cluster.serves:
        raise InputError(f"The cluster does not serve {needed.rpartition('/')[2]}.", "shape")
    if changed.keys() & {"builder_image", "build_namespace", "default_namespace"}:
        _check_builder(after)
    if changed:
        for key, value in changed.items():
            setattr(cluster, key, value)
        cluster.save(update_fields=list(changed))
        if "excluded_nodes" in changed:  # the next poll then tells admission
            Cluster.objects.filter(pk=cluster.pk).update(measured_at=None)
        audit.record(actor, "cluster.change", cluster, **changed)
        capacity_changed.send(Cluster)


def _check_builder(given: dict[str, Any]) -> None:
    namespace = given["build_namespace"]
    if bool(namespace) != bool(given["builder_image"]):
        raise InputError(
            "Builds need both an image and a namespace.", "builder_image" if namespace else "build_namespace"
        )
    profiles = (department.profile for department in Department.objects.live().exclude(pod_profile={}))
    if namespace and namespace in (
        given["default_namespace"],
        *(name for each in profiles for name in each.namespaces),
    ):
        message = "Jobs run in that namespace. The push credentials are kept in this one, so it has to be another."
        raise InputError(message, "build_namespace")

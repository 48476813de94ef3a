"""What a new installation needs before anyone can sign in: an operator, a queue and a cluster."""

import os
import re
from pathlib import Path

from django.conf import settings
from django.db import transaction

from jobdeck.private_files import write_private
from jobs.clusters import registry
from jobs.clusters.inventory import measure
from portal.core import audit
from portal.core.auth import accounts, tokens
from portal.core.models import Installation, User
from quotas.accounting import kueue_claims
from quotas.departments import actions
from quotas.models import Cluster
from quotas.spec.departments import DEFAULT_QUEUE, Role

ADMIN = "admin"
TOKEN_FILE = "admin-token"


def token_file() -> Path:
    return Path(settings.DATA_DIR / TOKEN_FILE)


def password_file(username: str) -> Path:
    return Path(settings.DATA_DIR / f"{username}-password")


def create_account(username: str, *, is_operator: bool, actor: User | None) -> User:
    user, password = accounts.create_user(username, is_operator=is_operator, actor=actor)
    write_private(password_file(username), password)
    return user


@transaction.atomic
def ensure_first_operator() -> None:
    """With JOBDECK_ADMIN_PASSWORD, or else with a password and a token that are left in the data folder."""
    Installation.current()
    if User.objects.exists():
        return
    if password := os.environ.get("JOBDECK_ADMIN_PASSWORD"):
        admin, _ = accounts.create_user(ADMIN, is_operator=True, password=password, actor=None)
    else:
        admin = create_account(ADMIN, is_operator=True, actor=None)
        write_private(token_file(), tokens.create_token(actor=admin, name=TOKEN_FILE, lifetime=None))
    description = "For jobs that name no queue"
    actions.create_department(DEFAULT_QUEUE, description=description, members={ADMIN: Role.MEMBER}, actor=admin)


def use_cluster(kubeconfig: Path | None, *, in_cluster: bool = False, namespace: str = "") -> Cluster:
    """The kubeconfig's current context, the portal's own cluster, or else the local runner.

    It takes the place of the one that the last start named. Clusters that an operator added stay.
    """
    if kubeconfig is None and not in_cluster:
        name, place = "local", dict[str, object](backend=Cluster.Backend.LOCAL)
    else:
        place = registry.locate(str(kubeconfig.resolve()) if kubeconfig else "", "", in_cluster)
        place |= {"default_namespace": namespace} if namespace else {}
        # EKS and GKE name a context by the cluster's whole address, of which the end is its name.
        name = re.sub(r"[^-\w]+", "-", str(place["context"]).rpartition("/")[2], flags=re.ASCII)[-63:].strip("-")
        name = "kubernetes" if name in ("", "local") else name
    with transaction.atomic():
        for left in Cluster.objects.registered().filter(is_from_startup=True).exclude(name=name):
            Cluster.objects.filter(pk=left.pk).update(state=Cluster.State.REMOVED)
            kueue_claims.forget_outside(left)
        is_unchanged = Cluster.objects.registered().filter(name=name, **place).exists()
        Cluster.objects.filter(name=name, state=Cluster.State.REMOVED).update(state=Cluster.State.OPEN)
        cluster, _ = Cluster.objects.update_or_create(
            name=name, defaults={"is_from_startup": True, "trouble": "", **place}
        )
        if not is_unchanged:
            audit.record(None, "cluster.use", cluster)
    measure(cluster)
    return cluster

"""What a new installation needs before anyone can sign in: an operator, a queue and a cluster."""

import os
import re
from pathlib import Path

from django.conf import settings
from django.db import transaction

from jobs.inventory import measure
from jobs.orders import DEFAULT_QUEUE
from portal.core import accounts, audit, tokens
from portal.core.models import Installation, User
from quotas import actions
from quotas.kueue import claims
from quotas.models import Cluster
from quotas.outline.departments import Role

ADMIN = "admin"
TOKEN_FILE = "admin-token"


def write_private(name: str, text: str) -> None:
    path = settings.DATA_DIR / name
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "w", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
        file.write(f"{text}\n")


def password_file(username: str) -> Path:
    return Path(settings.DATA_DIR / f"{username}-password")


def create_account(username: str, *, is_operator: bool, actor: User | None) -> User:
    user, password = accounts.create_user(username, is_operator=is_operator, actor=actor)
    write_private(password_file(username).name, password)
    return user


@transaction.atomic
def ensure_first_operator() -> None:
    Installation.current()
    if User.objects.exists():
        return
    admin = create_account(ADMIN, is_operator=True, actor=None)
    description = "For jobs that name no queue"
    actions.create_department(DEFAULT_QUEUE, description=description, members={ADMIN: Role.MEMBER}, actor=admin)
    write_private(TOKEN_FILE, tokens.create_token(actor=admin, name=TOKEN_FILE, lifetime=None))


def use_cluster(kubeconfig: Path | None) -> Cluster:
    """Send new jobs to the kubeconfig's current context or, with none, to the local runner."""
    if kubeconfig is None:
        name, place = "local", {"backend": Cluster.Backend.LOCAL.value}
    else:
        from jobs.backends.kubernetes.api import current_context  # slow to import

        path = str(kubeconfig.resolve())
        context, namespace = current_context(path)
        # EKS and GKE name a context by the cluster's whole address, of which the end is its name.
        name = re.sub(r"[^-\w]+", "-", context.rpartition("/")[2], flags=re.ASCII)[-63:].strip("-")
        name = "kubernetes" if name in ("", "local") else name
        place = {
            "backend": Cluster.Backend.KUBERNETES,
            "kubeconfig": path,
            "context": context,
            "default_namespace": namespace,
        }
    with transaction.atomic():
        is_unchanged = Cluster.objects.filter(name=name, takes_jobs=True, **place).exists()
        Cluster.objects.exclude(name=name).update(takes_jobs=False)
        for left in Cluster.objects.exclude(name=name):
            claims.forget_outside(left)
        cluster, _ = Cluster.objects.update_or_create(name=name, defaults={"takes_jobs": True, **place})
        if not is_unchanged:
            audit.record(None, "cluster.use", cluster)
    measure(cluster)
    return cluster

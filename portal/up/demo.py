"""`--demo`: two departments with a member each, and a few small jobs that really run."""

from django.db import transaction

from jobdeck.errors import InputError
from jobs.ops import bootstrap, setup
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest, from_template
from portal.core.models import User
from portal.text.quantities import GIB
from quotas.billing.actions import set_rates
from quotas.departments import actions
from quotas.engine.tree import Quota
from quotas.models import Cluster, Department
from quotas.spec.departments import Role

DEPARTMENTS = {
    "research": (
        "Model training and experiments",
        Quota({"cpu": 600}, {"cpu": 1500, "memory": 12 * GIB, "gpu": 0, "pods": 8}),
    ),
    "analytics": (
        "Reports and data preparation",
        Quota({"cpu": 300}, {"cpu": 500, "memory": 2 * GIB, "gpu": 0, "pods": 4}),
    ),
}
ACCOUNTS = [f"{name}-developer" for name in DEPARTMENTS]

_CHECKSUMS = r"""for part in $(seq 1 20); do
  sum=$(head -c 1000000 /dev/urandom | sha256sum | cut -c1-16)
  printf '\033[32mok\033[0m  shard %s part %2d  %s\n' "$JOBDECK_INDEX" "$part" "$sum"
  sleep 2
done
"""
_FAILING = 'import json\n\nprint("This script fails on purpose, to show what that looks like.")\njson.loads("{oops")\n'

# The checksums borrow up to their department's maximum, so the job after them waits and then starts by itself.
JOBS = [
    ("research", "python", "broken-script", {"script": _FAILING, "cpu": "0.1", "memory": "256Mi"}),
    ("research", "ray", "squares-on-ray", {"head_cpu": "0.2", "worker_cpu": "0.15"}),
    ("analytics", "shell", "checksum-shards", {"command": _CHECKSUMS, "pods": "2", "cpu": "0.2"}),
    ("analytics", "python", "estimate-pi", {"cpu": "0.25"}),
]


@transaction.atomic
def add() -> None:
    """Only once: a later start finds the departments and leaves everything as it is."""
    if Department.objects.filter(name__in=DEPARTMENTS).exists() or User.objects.filter(username__in=ACCOUNTS).exists():
        return
    operator = User.objects.filter(is_operator=True).earliest("pk")
    members = {}
    setup.finish()
    for cluster in Cluster.objects.filter(backend=Cluster.Backend.LOCAL, rates={}):  # no catalogue prices it
        set_rates(cluster, {"cpu": "0.04", "memory": "0.005"}, actor=operator)
    for (name, (description, quota)), username in zip(DEPARTMENTS.items(), ACCOUNTS, strict=True):
        members[name] = bootstrap.create_account(username, is_operator=False, actor=operator)
        roles = {username: Role.MEMBER}
        actions.create_department(name, description=description, quota=quota, members=roles, actor=operator)
    for queue, template, name, values in JOBS:
        try:
            request = from_template(template, SubmitRequest("", Inputs(name, values), queue), actor=members[queue])
            submitting.submit(request, actor=members[queue])
        except InputError as error:  # a small machine
            print(f"The demo leaves out {name}. {error}")

"""The secrets that someone's jobs can name, without their values."""

from collections import defaultdict
from dataclasses import dataclass, replace

from jobdeck.text.amounts import say_some
from jobs.models import Secret
from jobs.secrets import encryption
from portal.core.models import User
from quotas.models import Department
from quotas.spec.departments import Role

MOST_NAMED = 3


@dataclass(frozen=True)
class ListedSecret:
    name: str
    department: Department | None
    secret: Secret | None = None  # None: it is in that department's pod profile
    hides: str = ""  # in words, the others of its name that come after it

    @property
    def kind(self) -> str:
        return "pod-profile" if self.secret is None else "team" if self.department else "personal"

    @property
    def is_readable(self) -> bool:
        return self.secret is None or encryption.is_readable(self.secret.ciphertext)


def secrets_of(user: User, name: str = "") -> list[ListedSecret]:
    """Personal ones first, then the teams', and then those of pod profiles."""
    stored = Secret.objects.visible_to(user).filter(**{"name": name} if name else {})
    stored = stored.select_related("department", "updated_by").prefetch_related("department__lineage")
    theirs = Department.objects.live().with_role(user, Role.MEMBER)
    profiled = theirs.filter(pod_profile__has_key="secrets").prefetch_related("lineage").order_by("name")
    found = [ListedSecret(each.name, each.department, each) for each in stored]
    found.sort(key=lambda each: (each.department is not None, str(each.department), each.name))
    found += [ListedSecret(key, each) for each in profiled for key in each.profile.secrets if name in ("", key)]
    by_name = defaultdict(list)
    for each in found:
        by_name[each.name].append(each)
    return [_with_hidden(each, by_name[each.name]) for each in found]


def say_team_secret(department: Department) -> str:
    return f"the secret of team {department}"


def say_profile_secret(queue: Department) -> str:
    return f"the secret in the pod profile of {queue}"


def _with_hidden(first: ListedSecret, namesakes: list[ListedSecret]) -> ListedSecret:
    hidden = [
        (say_team_secret if each.secret else say_profile_secret)(each.department)
        for each in (namesakes if first.secret else [])
        if each.department and each is not first and _comes_before(first, each.department, is_stored=bool(each.secret))
    ]
    return replace(first, hides=say_some(hidden, MOST_NAMED) if hidden else "")


def _comes_before(first: ListedSecret, other: Department, *, is_stored: bool) -> bool:
    if first.department is None:
        return True
    return other in first.department.lineage.all() if is_stored else first.department in other.lineage.all()

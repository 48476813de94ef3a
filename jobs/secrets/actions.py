"""What users do to secrets. Forms and REST both come through here."""

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone

from jobdeck.errors import InputError
from jobdeck.text import secret_rules
from jobs.models import Secret
from jobs.secrets import encryption, listing
from portal.core import audit
from portal.core.models import User
from quotas.models import Department

MAX_SECRETS = 200  # of one person, or of one department


def teams_of(user: User) -> QuerySet[Department]:
    """The departments whose secrets they may set."""
    return Department.objects.owned_by(user).filter(person=None).order_by("name")


@transaction.atomic
def store(name: str, value: str, team: str = "", *, actor: User) -> tuple[listing.ListedSecret, bool]:
    """And whether it is new. Without a team it is the actor's own. Attempts that have started keep what they got."""
    name, department = secret_rules.checked_name(name), _department(team, actor)
    if actor.is_service:  # every owner can issue its token anew, and nobody would see what it holds
        raise PermissionDenied("A service token stores no secrets. Its jobs use the team's, or those of an env file.")
    if not value.strip():
        raise InputError("The value is empty.", "value")
    secret_rules.check_value(value, "value")
    holder = Department.objects.filter(pk=department.pk) if department else User.objects.filter(pk=actor.pk)
    holder.select_for_update(no_key=True).values("pk").get()  # so that two cannot both take the last place
    owner = None if department else actor
    if Secret.objects.filter(owner=owner, department=department).exclude(name=name).count() >= MAX_SECRETS:
        raise InputError(f"A person or a team has at most {MAX_SECRETS} secrets. Delete one first.")
    changes = {"ciphertext": encryption.encrypt(value), "updated_at": timezone.now(), "updated_by": actor}
    secret, is_new = Secret.objects.update_or_create(changes, name=name, owner=owner, department=department)
    audit.record(actor, "secret.create" if is_new else "secret.change", secret, **_say_whose(secret))
    return next(each for each in listing.secrets_of(actor, name) if each.secret == secret), is_new


@transaction.atomic
def delete(name: str, team: str = "", *, actor: User) -> None:
    """A job that was to get it fails at its next attempt, and never takes another secret of that name."""
    name, department = secret_rules.checked_name(name), _department(team, actor)
    named = Secret.objects.select_for_update().filter(name=name)
    secret = named.filter(owner=None if department else actor, department=department).first()
    if secret is None:
        of_own = "You have no personal secret of that name. For a team's, name the team, as with --team."
        raise Http404(f"Team {department} has no secret of that name." if department else of_own)
    audit.record(actor, "secret.delete", secret, **_say_whose(secret))
    secret.delete()


def warnings_about(stored: listing.ListedSecret, value: str) -> list[str]:
    whose = "The team's" if stored.department else "Your"
    said = [f"{whose} new jobs get it in place of {stored.hides}."] if stored.hides else []
    if max(map(len, value.split("\n"))) < secret_rules.SHORTEST_MASKED:
        said.append(f"It has fewer than {secret_rules.SHORTEST_MASKED} characters, so it is not masked in logs.")
    return said


def _department(team: str, actor: User) -> Department | None:
    if not team:
        return None
    if department := teams_of(actor).filter(name__iexact=team).first():
        return department
    if Department.objects.visible_to(actor).live().filter(name__iexact=team, person=None).exists():
        raise PermissionDenied("Only operators and a team's owners set and delete its secrets.")
    raise InputError("You own no team of that name.", "team")


def _say_whose(secret: Secret) -> dict[str, str]:
    return {"department": secret.department.name} if secret.department else {"owner": str(secret.owner)}

"""Audit entries in words. They are stored by their codes, so older ones read as well as new ones."""

from collections.abc import Mapping
from typing import Any

ACTIONS = {
    "billing.change": "Changed the billing settings",
    "budget.spent": "Found a budget spent",
    "budget.warn": "Warned that a budget is nearly spent",
    "claim.overdue": "Found pods that are overdue to stop",
    "cluster.add": "Added a cluster",
    "cluster.change": "Changed a cluster",
    "cluster.remove": "Removed a cluster",
    "cluster.set-admission": "Chose who admits a cluster's jobs",
    "cluster.set-machines": "Changed a cluster's machines",
    "cluster.set-rates": "Changed a cluster's prices",
    "cluster.set-size": "Changed how a cluster's size counts",
    "cluster.use": "Began to use a cluster",
    "department.archive": "Archived a department",
    "department.change": "Changed a department",
    "department.create": "Added a department",
    "fair-share.change": "Changed fair share's half-life",
    "group.delete": "Deleted a group and its roles",
    "group.set": "Set a group's members",
    "invitation.accept": "Accepted an invitation",
    "invitation.create": "Invited a person",
    "invitation.revoke": "Revoked an invitation",
    "job-set.cancel": "Cancelled a job set",
    "job-set.reprioritise": "Changed a job set's priority",
    "job-set.submit": "Submitted jobs to a set",
    "job.cancel": "Cancelled a job",
    "job.enter": "Entered someone else's job",
    "job.hide-from-ray": "Deleted a job from the list of Ray's client",
    "job.release": "Stopped counting a job's pods",
    "job.submit": "Submitted a job",
    "library.archive": "Archived a template or compute config",
    "library.delete-code": "Deleted the code of a template's earlier versions",
    "library.save": "Saved a template or compute config",
    "month.close": "Closed a month's costs",
    "replay.apply": "Applied a replayed draft",
    "replay.cancel": "Cancelled a replay",
    "replay.start": "Started a replay",
    "schedule.change": "Changed a schedule",
    "schedule.create": "Made a schedule",
    "schedule.delete": "Deleted a schedule",
    "schedule.pause": "Paused a schedule",
    "schedule.replace": "Cancelled a schedule's run for its next one",
    "schedule.resume": "Resumed a schedule",
    "schedule.run": "Ran a schedule by hand",
    "secret.change": "Replaced a secret's value",
    "secret.create": "Stored a secret",
    "secret.delete": "Deleted a secret",
    "secret.rotate": "Moved the secrets to the current key",
    "service.create": "Made a service account",
    "service.revoke": "Revoked a service token",
    "setup.skip": "Skipped steps of the setup",
    "team-defaults.change": "Changed a team's defaults",
    "token.create": "Made an API token",
    "token.revoke": "Revoked an API token",
    "upload.create": "Uploaded files",
    "user.change": "Changed an account",
    "user.change-password": "Changed their own password",
    "user.create": "Added a user",
    "user.demote": "Made an operator a developer",
    "user.disable": "Disabled a user and ended their sessions",
    "user.enable": "Enabled a user again",
    "user.groups": "Took a user's groups from the provider",
    "user.lapse": "Removed the groups of a user who has long not signed in",
    "user.promote": "Made a user an operator",
    "user.reset-password": "Reset a password and ended its sessions",
    "user.sign-in": "Signed in",
    "user.sign-in-failed": "Refused a sign-in",
    "user.subscribe": "Chose their notices",
    "webhook.add": "Added a webhook",
    "webhook.remove": "Removed a webhook",
    "workspace.change": "Changed a workspace",
    "workspace.create": "Made a workspace",
    "workspace.delete": "Deleted a workspace and its home folder",
    "workspace.start": "Started a workspace",
    "workspace.stop": "Stopped a workspace",
}
_LABELS = {"is_active": "enabled", "is_public": "for everyone"}


def say_action(action: str) -> str:
    return ACTIONS.get(action, action)


def actions_like(text: str) -> list[str]:
    return [action for action, words in ACTIONS.items() if text.lower() in words.lower()]


def say_details(details: Mapping[str, Any]) -> list[str]:
    changes = details.get("changes", [])
    lines = [f"{what}: {old or 'none'} → {new or 'none'}" if old or new else what for what, old, new in changes]
    return lines + [f"{_label(name)}: {_plainly(value)}" for name, value in details.items() if name != "changes"]


def _label(name: str) -> str:
    return _LABELS.get(name, name).removeprefix("is_").replace("_", " ").capitalize()


def _plainly(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case dict() if value:
            return ", ".join(f"{name}={_plainly(each)}" for name, each in value.items())
        case list() if value:
            return "; ".join(map(_plainly, value))
    return "none" if value in (None, "", [], {}) else str(value)

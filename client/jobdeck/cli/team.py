"""`jobdeck team`: what a department's owners do."""

import json
from typing import Annotated, Any
from urllib.parse import quote

import typer

from jobdeck.cli import common
from jobdeck.cli.common import REFUSED, CommandError, say
from jobdeck.client import Client

app = typer.Typer(help="Add people to a department, and set its defaults.", no_args_is_help=True)

DepartmentName = Annotated[str, typer.Argument(metavar="DEPARTMENT")]
_ROLES = ("owners", "members", "viewers")


@app.command()
def add(
    department: DepartmentName,
    person: Annotated[str, typer.Argument(help="An email address, a username or group:NAME.")],
    role: Annotated[str, typer.Option(help="viewer, member or owner.")] = "member",
    days: Annotated[int, typer.Option(help="After which an invitation expires.")] = 7,
) -> None:
    """Give a user or a group a role. For someone new, print the link of an invitation."""
    added = Client().post(
        f"queues/{quote(department, safe='')}/people/", {"person": person, "role": role, "days": days}
    )
    if not (sent := added["invitation"]):
        say(f"{added['member']} now has the role {role} in {department}.")
        return
    how = "It was mailed to them." if sent["is_mailed"] else f"{sent['mail_error']} Pass it on to them.".strip()
    say(f"This link for {person} works once. {how}")
    print(sent["link"])


@app.command()
def members(department: DepartmentName) -> None:
    """List who has a role in it."""
    found = Client().get(f"queues/{quote(department, safe='')}/")
    common.print_table(["NAME", "ROLE"], [[name, role[:-1]] for role in _ROLES for name in found[role]])


@app.command()
def remove(
    department: DepartmentName, person: Annotated[str, typer.Argument(help="A username or group:NAME.")]
) -> None:
    """Take someone's role in it away. Their jobs go on."""
    client, path = Client(), f"queues/{quote(department, safe='')}/"
    found = client.get(path)
    left = {role: [each for each in found[role] if each.lower() != person.lower()] for role in _ROLES}
    if not (changed := {role: names for role, names in left.items() if names != found[role]}):
        raise CommandError(f"{person} has no role in {department} itself.", REFUSED)
    client.call("PATCH", path, changed)


@app.command()
def invitations(as_json: common.AsJson = False) -> None:
    """List the invitations to the departments that you own."""
    found = Client().get("invitations/")
    if as_json:
        print(json.dumps(found))
        return
    for each in found:
        print(f"{each['id']}  {each['state']:<8}  {each['department']:<20} {each['role']:<6}  {each['invitee']}")


@app.command()
def revoke(invitation: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Make an invitation's link stop working."""
    Client().call("DELETE", f"invitations/{quote(invitation, safe='')}/")


@app.command()
def defaults(
    department: DepartmentName,
    image: Annotated[str | None, typer.Option(help="For jobs that name none.")] = None,
    ray_image: Annotated[str | None, typer.Option(help="For Ray jobs, in place of that.")] = None,
    compute_config: Annotated[str | None, typer.Option(help="For job files that have none.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="K=V", help="Set a variable. Repeatable.")] = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="K", help="Remove a variable. Repeatable.")] = None,
) -> None:
    """Change what is given, and print the defaults that then hold. An empty value removes one."""
    client, path = Client(), f"queues/{quote(department, safe='')}/defaults/"
    given: dict[str, Any] = {"image": image, "ray_image": ray_image, "compute_config": compute_config}
    changes = {key: value for key, value in given.items() if value is not None}
    if env or unset:
        kept = {name: value for name, value in client.get(path)["env"].items() if name not in (unset or [])}
        changes["env"] = kept | common.pairs(env, "--env")
    in_force = (client.call("PATCH", path, changes) if changes else client.get(path))["in_force"]
    for key, label in {"image": "Image", "ray_image": "Image for Ray", "compute_config": "Compute config"}.items():
        print(f"{label}: {in_force[key] or 'none'}")
    for name, value in sorted(in_force["env"].items()):
        print(f"{name}={value}")

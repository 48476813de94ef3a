"""The commands that the client has by itself. `portal.cli.main` adds the others."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from jobdeck.cli import compute_configs, costs, download, jobs, login, metrics, secrets, sets, submit, team, templates
from jobdeck.cli.common import FAILED, REFUSED, CommandError, say
from jobdeck.errors import InputError, JobdeckError, NotConfigured, TokenRefused

WHOLE, CLIENT_ONLY = "jobdeck", "jobdeck-client"  # the distributions
ONLY_IN_WHOLE = (
    *("check", "render", "simulate", "shell", "exec", "stacks", "port-forward", "ssh-config", "ssh-proxy"),
    *("workspace", "schedule", "cluster", "quota", "template import", "up", "manage", "doctor"),
)


class _Commands(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """A job's output and name can hold any character, while a pipe on Windows takes only those of its code page."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as Python has it for standard error
        return super().main(*arguments, **options)

    def invoke(self, context: Any) -> Any:
        logger, handler = logging.getLogger("jobdeck"), logging.StreamHandler()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            return super().invoke(context)
        except InputError as error:
            say("\n".join(map(str, error.problems)))
            raise typer.Exit(REFUSED) from None
        except CommandError as error:
            say(str(error))
            raise typer.Exit(error.exit_status) from None
        except JobdeckError as error:
            say(f"{error} {_how_to_get_a_token()}" if isinstance(error, TokenRefused) else str(error))
            raise typer.Exit(REFUSED if isinstance(error, NotConfigured) else FAILED) from None
        finally:
            logger.removeHandler(handler)


def _how_to_get_a_token() -> str:
    if os.environ.get("JOBDECK_TOKEN", "").strip():
        return "JOBDECK_TOKEN comes before any login. Put a new token in it, or unset it and run: jobdeck login"
    return "To get a new one, run: jobdeck login"


class _App(typer.Typer):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Typer builds the parser of every command at each start, though only the named one is needed."""
        name = "" if arguments or options else "".join(sys.argv[1:2])
        commands = [each for each in self.registered_commands if name == (each.name or _name_of(each.callback))]
        groups = [each for each in self.registered_groups if name == each.name]
        if commands or groups:
            self.registered_commands, self.registered_groups = commands, groups
        return super().__call__(*arguments, **options)


def _name_of(command: Any) -> str:
    return str(command.__name__).replace("_", "-")


def client_commands(epilog: str | None = None) -> typer.Typer:
    app = _App(
        cls=_Commands,
        callback=_options,
        help="Run and follow compute jobs. Begin with jobdeck login URL, or set JOBDECK_URL and JOBDECK_TOKEN.",
        epilog=epilog,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.command()(login.login)
    app.command()(login.logout)
    app.command(cls=submit.SubmitCommand)(submit.submit)
    app.command("list")(jobs.list_jobs)
    for command in (jobs.status, jobs.logs, metrics.metrics, download.download, jobs.cancel, sets.watch):
        app.command()(command)
    app.command()(costs.costs)
    app.command()(costs.waste)
    app.add_typer(sets.app, name="set")
    app.add_typer(secrets.app, name="secret")
    app.add_typer(templates.app, name="template")
    app.add_typer(compute_configs.app, name="compute-config")
    app.add_typer(team.app, name="team")
    return app


def run() -> None:
    """The script of jobdeck-client. Installed after the whole of Jobdeck, it has replaced that one's script."""
    from importlib.metadata import distributions, version

    whole = next(iter(distributions(name=WHOLE)), None)
    if whole is None:
        if lacking := next((each for each in ONLY_IN_WHOLE if each.split() in (sys.argv[1:2], sys.argv[1:3])), None):
            say(f"jobdeck {lacking} needs the whole of Jobdeck. Only {CLIENT_ONLY} is installed here.")
            sys.exit(REFUSED)
        client_commands("Terminals, workspaces, check and the operators' commands come with the whole of Jobdeck.")()
    elif whole.version == version(CLIENT_ONLY):
        whole.entry_points["jobdeck"].load()()
    else:
        sys.exit(
            f"{CLIENT_ONLY} {version(CLIENT_ONLY)} has overwritten a part of {WHOLE} {whole.version}, "
            "which includes it. Uninstall both, and install only one."
        )


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import distributions

        print(next(each.version for name in (WHOLE, CLIENT_ONLY) for each in distributions(name=name)))
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    # Collecting among all that was imported only delays a short command.
    gc.freeze()
    atexit.register(gc.freeze)

import importlib.metadata
import sys

import pytest
import typer
from typer.testing import CliRunner

from jobdeck.cli import main
from portal.cli.main import app


def test_a_command_in_place_of_the_file_is_pointed_to_two_hyphens():
    def said(*words):
        return " ".join(CliRunner().invoke(app, ["submit", *words]).output.replace("│", "").split())

    assert "put -- before it: jobdeck submit [OPTIONS] -- sh ..." in said("--working-dir", ".", "sh", "main.sh")
    assert "No such file" in said("absent.yaml") and "put --" not in said("absent.yaml")


def test_the_client_alone_says_which_commands_need_the_whole(monkeypatch, capsys):
    whole, own = (typer.main.get_command(each).commands.keys() for each in (app, main.client_commands()))
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    for command in [*whole - own, "template import"]:
        monkeypatch.setattr(sys, "argv", ["jobdeck", *command.split(), "job.yaml"])
        with pytest.raises(SystemExit, match="2"):
            main.run()
        assert f"jobdeck {command} needs the whole of Jobdeck" in capsys.readouterr().err

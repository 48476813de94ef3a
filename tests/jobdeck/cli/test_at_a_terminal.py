import os
import shlex
import signal
import subprocess

import pytest
import typer

from portal.cli.main import app
from tests.helpers import job_file
from tests.services.portal import BIN
from tests.services.servers import running


def test_a_command_needs_no_file_and_keeps_its_own_options(local_portal, tmp_path):
    (tmp_path / "main.py").write_text("import sys; print(sys.argv[1:]); sys.exit(3)")
    command = ["python", "main.py", "--follow", "two words", "--", "$HOME"]
    result = local_portal.cli("submit", "--working-dir", ".", "-f", "--raw", "--", *command, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, f"{command[2:]}\n"), result.stderr
    assert "exited with code 3" in result.stderr
    assert shlex.join(command) in local_portal.cli("list").stdout


def test_a_command_runs_in_another_template_but_not_in_a_file(local_portal):
    options = ["--template", "shell", "--set", "pods=2", "--set", "cpu=10m", "--follow", "--raw"]
    assert local_portal.cli("submit", *options, "--", "echo", "a;b").stdout == "a;b\na;b\n"
    refused = local_portal.cli("submit", "-", "--", "true", input=job_file())
    assert (refused.returncode, "Give either" in refused.stderr) == (2, True)


@pytest.mark.parametrize("how", ["a job", "two jobs", "a sweep", "logs"])
def test_ctrl_c_says_that_the_job_goes_on_and_gives_the_command_that_stops_it(local_portal, tmp_path, how):
    text = job_file("echo started ${n}; exec sleep 600")
    (file := tmp_path / "job.yaml").write_text(f"{text}---\n{text}" if how == "two jobs" else text)
    arguments = ["submit", file, "--yes", "--sweep=n=1,2" if how == "a sweep" else "--set=n=1"]
    if how == "logs":
        arguments = ["logs", local_portal.cli(*arguments).stdout.strip()]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job, as a test run may be, ignores Ctrl-C and hands that down.
    options = {"env": local_portal.client_environment(), "preexec_fn": lambda: signal.signal(2, signal.SIG_DFL)}
    with running([BIN / "jobdeck", *arguments, "--follow"], **streams, **options) as process:
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert (process.returncode, "on.\nFollow again: jobdeck" in said) == (130, True), said
    active = local_portal.api.get("jobs/?state=active").json()["results"]
    assert len(active) == (2 if how in ("two jobs", "a sweep") else 1)
    local_portal.cli(*said.rpartition("Stop: jobdeck ")[2].split(), check=True)
    for job in active:
        local_portal.wait_for_state(job["id"], "cancelled")


def test_bash_completes_commands_options_jobs_and_templates(local_portal, tmp_path):
    job_id = local_portal.submit(job_file(job_set="nightly"))
    local_portal.submit(job_file(job_set="night; reboot"))
    env = local_portal.client_environment() | {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    subprocess.run(["bash", "-c", "jobdeck --install-completion; true"], env=env, check=True)

    def offered(line, **variables):
        press_tab = 'COMP_WORDS=(jobdeck "$@"); COMP_CWORD=$#; _jobdeck_completion jobdeck; echo "${COMPREPLY[@]}"'
        command = ["bash", "-c", f"source ~/.bashrc; {press_tab}", "bash", *line.split(" ")]
        done = subprocess.run(command, env=env | variables, capture_output=True, text=True)
        assert not done.stderr
        return done.stdout.split()

    assert offered("log") == ["login", "logout", "logs"]
    assert offered("submit --work") == ["--workers", "--working-dir"]
    assert offered("submit --template she") == ["shell"]
    assert offered("watch ni") == ["nightly"]
    assert [offered(f"{command} {job_id[:6]}") for command in ("status", "cancel", "shell")] == [[job_id]] * 3
    # Only then does bash go on to file names.
    for line in ("submit jo", "submit -- python ma", "check jo", "submit --working-dir sr", "quota import tr"):
        assert offered(line) == []
    assert offered("status ", JOBDECK_TOKEN="jd_wrong") == []


def test_every_file_argument_leaves_its_completion_to_the_shell(monkeypatch):
    monkeypatch.setenv("JOBDECK_URL", "no portal")
    commands, offers = [typer.main.get_command(app)], []
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        context = typer.Context(command)
        offers += [(each.name, each.shell_complete(context, "./jo")) for each in command.params]
    assert [name for name, _ in offers].count("file") > 5
    assert [name for name, offered in offers if offered] == []

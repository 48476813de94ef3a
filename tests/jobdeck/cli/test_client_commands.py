import json
import os

import pytest

from tests.helpers import free_port, job_file


def test_submit_status_list_logs_and_cancel(local_portal):
    cli = local_portal.cli
    options = ["--name", "naps", "--queue", "default", "--set", "word=a,b=c", "--json"]
    job_id = json.loads(cli("submit", "-", *options, input=job_file("echo ${word}; exec sleep 600")).stdout)["jobs"][0][
        "id"
    ]
    local_portal.wait_for_state(job_id, "running")

    status = json.loads(cli("status", job_id, "--json").stdout)
    assert status.items() >= {"id": job_id, "state": "running", "reason": "Running in 1 pod.", "findings": []}.items()
    assert [line.split()[:2] for line in cli("list", "--state", "active").stdout.splitlines()] == [
        ["ID", "STATE"],
        [job_id, "running"],
    ]
    assert cli("cancel", job_id).returncode == 0
    assert cli("logs", job_id, "--follow", "--raw").stdout == "a,b=c\n"
    assert cli("logs", job_id).stdout.endswith(" [main-0] a,b=c\n")
    assert "Cancelled by admin." in cli("status", job_id).stdout


def test_tail_begins_near_the_end(local_portal):
    job_id = local_portal.wait_for_state(local_portal.submit(job_file("seq 5")), "succeeded")["id"]
    for options in ([], ["--follow"]):
        assert local_portal.cli("logs", job_id, "--raw", "--tail", "2", *options).stdout == "4\n5\n"
        assert local_portal.cli("logs", job_id, "--raw", "--tail", "9", *options).stdout.split() == list("12345")


def test_the_doctor_asks_for_the_data_folder_when_it_finds_none(local_portal, tmp_path):
    result = local_portal.cli("doctor", "--data", tmp_path / "nowhere")
    assert result.returncode and "There is no portal in" in result.stderr and not (tmp_path / "nowhere").exists()


def test_follow_prints_every_attempt_and_exits_with_the_outcome(local_portal):
    result = local_portal.cli(
        "submit", "-", "--follow", "--raw", input=job_file("echo $JOBDECK_ATTEMPT; exit 5", max_retries=1)
    )
    assert (result.returncode, result.stdout) == (1, "1\n2\n")
    assert "exited with code 5" in result.stderr


def test_a_job_file_is_imported_as_a_template_and_run_with_a_folder(local_portal, tmp_path):
    (tmp_path / "Show_It.yaml").write_text(job_file("true"))
    (tmp_path / "note").write_text("uploaded")
    assert local_portal.cli("template", "import", tmp_path / "Show_It.yaml").stdout == "show-it:1\n"
    assert "entrypoint image workers" in local_portal.cli("template", "list").stdout
    options = ["--template", "show-it", "--set", "entrypoint=cat note", "--working-dir", tmp_path, "--follow", "--raw"]
    assert local_portal.cli("submit", *options).stdout == "uploaded\n"


def test_a_template_cannot_upload_from_outside_the_current_folder(local_portal, tmp_path):
    local_portal.cli("template", "import", "-", "--name", "nosy", input=job_file(working_dir=".."))
    result = local_portal.cli("submit", "--template", "nosy", cwd=tmp_path)
    assert (result.returncode, "outside the current folder" in result.stderr) == (2, True)


def test_a_terminal_is_asked_how_many_of_a_menu(local_portal, tmp_path):
    groups = [{"name": name, "min_nodes": 0, "max_nodes": 9, "required_resources": {"CPU": "10m"}} for name in "ab"]
    (tmp_path / "menu.yaml").write_text(job_file("echo $JOBDECK_GROUP", compute_config={"worker_nodes": groups}))
    assert local_portal.cli("submit", tmp_path / "menu.yaml", input="").returncode == 2
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"0\n2\n")
    assert local_portal.cli("submit", tmp_path / "menu.yaml", "--follow", "--raw", stdin=terminal).stdout.split() == [
        "b",
        "b",
    ]


def test_the_same_key_gives_the_same_job(local_portal):
    first, second = (local_portal.cli("submit", "--template", "shell", "--idempotency-key", "clé") for _ in range(2))
    assert (first.returncode, first.stdout) == (0, second.stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["submit", "-"], 2, "line 2: max_retries: Expected a whole number."),
        (["submit", "absent.yaml"], 2, "absent.yaml"),
        (["submit"], 2, "Give either"),
        (["submit", "-", "--set", "word"], 2, "NAME=value"),
        (["list", "--state", "asleep"], 2, "asleep"),
        (["status", "nosuchjob"], 1, "There is no job nosuchjob"),
        (["logs", "nosuchjob", "--follow"], 1, "There is no job nosuchjob"),
    ],
)
def test_refused_input_exits_2_and_a_failed_request_1(local_portal, arguments, status, words):
    result = local_portal.cli(*arguments, input="entrypoint: x\nmax_retries: many")
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr


def test_a_wrong_token_or_address_is_explained(local_portal):
    for change, words in [
        ({"JOBDECK_TOKEN": "jd_wrong"}, "unknown, expired or revoked"),
        ({"JOBDECK_TOKEN": "jd_wrong"}, "Put a new token in it, or unset it"),
        ({"JOBDECK_TOKEN": ""}, "Set JOBDECK_TOKEN"),
        ({"JOBDECK_URL": f"http://127.0.0.1:{free_port()}"}, "Cannot reach Jobdeck"),
    ]:
        result = local_portal.cli("list", env=local_portal.client_environment() | change)
        assert result.returncode and words in result.stderr, result.stderr


def test_a_sweep_asks_first_and_its_set_is_acted_on_by_name(local_portal):
    sweep = ("submit", "--template=shell", "--set=cpu=10m", "--job-set=mixed", "--sweep=command=true, false")
    declined = local_portal.cli(*sweep, input="n\n")
    assert (declined.returncode, "This makes 2 jobs" in declined.stderr) == (1, True)
    assert "mixed" not in local_portal.cli("set", "list").stdout
    assert local_portal.cli(*sweep, "--yes", "--follow").returncode == 1
    assert "1 succeeded, 1 failed" in local_portal.cli("set", "list").stdout

    local_portal.set_queue(is_paused=True)
    said = [local_portal.cli("set", *words).stdout for words in (["retry", "mixed"], ["reprioritise", "mixed", "-5"])]
    assert said == ["Submitted 1 job again.\n", "Gave 1 job priority -5. Higher runs first.\n"]
    assert local_portal.cli("set", "cancel", "mixed").stdout == "Cancelled 1 job.\n"
    local_portal.set_queue(is_paused=False)


def test_a_dry_run_gives_the_verdict_and_neither_uploads_nor_submits(local_portal, tmp_path):
    before = local_portal.cli("list").stdout.count("\n")
    for name in ("main.py", ".env"):
        (tmp_path / name).write_text("pass")
    fits = local_portal.cli(
        "submit", "-", "--dry-run", input=job_file(working_dir=".", excludes=[".env"]), cwd=tmp_path
    )
    assert (fits.returncode, fits.stdout.splitlines()[0]) == (0, "It starts now.")
    assert fits.stderr == f"Would upload {tmp_path.name}: 1 file, 4 B\nLeft out: .env (excludes).\n"
    too_many = local_portal.cli("submit", "--template=shell", "--set=pods=5000", "--set=cpu=1", "--dry-run")
    assert too_many.returncode == 2 and "instead of 5,000: --set=pods=" in too_many.stdout
    assert local_portal.cli("list").stdout.count("\n") == before

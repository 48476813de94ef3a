import pytest

from jobdeck import Client, JobFailed
from tests.helpers import ROOT, job_file
from tests.jobs.lifecycle.test_dependencies import pipeline_file


def test_a_job_waits_for_those_that_are_given_beside_its_file(local_portal, tmp_path):
    client = Client(local_portal.url, local_portal.token)
    [good] = client.submit(text=job_file("echo data >$JOBDECK_OUTPUT_DIR/file", name="good"))
    [bad] = client.submit(text=job_file("exit 3", name="bad"))
    (tmp_path / "job.yaml").write_text(job_file("cat $JOBDECK_INPUT_DIR/good/file"))
    done = local_portal.cli(
        "submit", tmp_path / "job.yaml", f"--after={good.id}", f"--after={bad.id}:failed", "-f", "--raw"
    )
    assert (done.returncode, done.stdout) == (0, "data\n")
    with pytest.raises(JobFailed, match="it waited for bad to succeed"):
        client.submit(text=job_file(), after=bad).wait()


@pytest.mark.parametrize(("command", "status"), [("true", 0), ("false", 1)])
def test_a_step_that_was_not_needed_is_no_failure(local_portal, tmp_path, command, status):
    steps = {"work": {"entrypoint": command}, "alert": {"after": {"work": "failed"}}}
    (tmp_path / "steps.yaml").write_text(pipeline_file(steps))
    done = local_portal.cli("submit", tmp_path / "steps.yaml", "--follow", "--job-set", f"steps-{status}")
    [job_set] = local_portal.api.get("job-sets/", params={"limit": 1}).json()["results"]
    watched = local_portal.cli("watch", job_set["id"])
    assert (done.returncode, watched.returncode) == (status, status)
    assert watched.stderr == f"2 jobs: 1 succeeded, 1 {'failed' if status else 'not needed'}.\n"


def test_each_step_gets_only_the_folder_that_it_names(local_portal, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
    steps = {name: {"entrypoint": "ls", "working_dir": name} for name in "ab"}
    (tmp_path / "steps.yaml").write_text(pipeline_file(steps | {"c": {"entrypoint": "ls", "after": ["a", "b"]}}))
    jobs = Client(local_portal.url, local_portal.token).submit(tmp_path / "steps.yaml").wait()
    assert [[line.text for line in job.logs()] for job in jobs] == [["a.txt"], ["b.txt"], []]


def test_check_says_what_each_step_waits_for(local_portal):
    lines = local_portal.cli("check", ROOT / "examples/pipeline.yaml").stdout.splitlines()
    assert [line for line in lines if not line.startswith(" ")] == [
        "Step prepare, Batch job:",
        "Step train, Batch job, run 2 times, once prepare has succeeded:",
        "Step evaluate, Batch job, once train has succeeded:",
        "Step alert, Batch job, once evaluate has failed:",
    ]


def test_a_scheduled_pipeline_gives_each_step_its_own_folder(local_portal, tmp_path):
    for name in ("x", "y"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
    steps = [f"run: echo *\nresources: {{cpus: 0.1, memory: 0.1}}\nworkdir: {tmp_path / name}\n" for name in "xy"]
    local_portal.cli(
        "schedule", "create", "-", "--name=folders", "--cron=@yearly", input="---\n".join(steps), check=True
    )
    job_ids = local_portal.cli("schedule", "run", "folders", check=True).stdout.split()
    printed = [local_portal.cli("logs", each, "--follow", "--raw").stdout for each in job_ids]
    assert printed == ["x.txt\n", "y.txt\n"]


def test_a_schedule_made_from_such_a_pipeline_gives_each_step_its_folder_too(local_portal, sign_in, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
    steps = {"a": {"working_dir": str(tmp_path / "a")}, "b": {"working_dir": str(tmp_path / "b"), "after": ["a"]}}
    client = Client(local_portal.url, local_portal.token)
    first, _ = client.submit(text=pipeline_file({name: keys | {"entrypoint": "ls"} for name, keys in steps.items()}))
    page = sign_in(local_portal)
    page.goto(f"/job-sets/{first.job_set_id}/")
    page.get_by_role("link", name="Schedule", exact=True).click()
    page.get_by_label("Schedule's name").fill("from-its-page")
    page.get_by_role("button", name="Create schedule").click()
    page.get_by_role("button", name="Run now").wait_for()
    jobs = [client.job(key).wait() for key in local_portal.cli("schedule", "run", "from-its-page").stdout.split()]
    assert [[line.text for line in job.logs()] for job in jobs] == [["a.txt"], ["b.txt"]]


def test_a_sets_download_has_only_the_jobs_that_count(local_portal, tmp_path):
    command = f"echo x >$JOBDECK_OUTPUT_DIR/out; ls {tmp_path}/ok"
    steps = {"train": {"entrypoint": command}, "alert": {"after": {"train": "failed"}}}
    client = Client(local_portal.url, local_portal.token)
    failed, _ = client.submit(text=pipeline_file(steps)).wait(check=False)
    (tmp_path / "ok").touch()
    retry, _ = client.post(f"job-sets/{failed.job_set_id}/retry-failed/")["jobs"]
    local_portal.cli("watch", failed.job_set_id, check=True)
    done = local_portal.cli("download", failed.job_set_id, "--list")
    assert (done.returncode, done.stdout.split()[2:]) == (0, [f"train-{retry['id']}/out"])

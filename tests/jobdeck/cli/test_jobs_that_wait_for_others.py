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

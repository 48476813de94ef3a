import json
import pickle
from datetime import UTC, date, datetime

import pytest

import jobdeck
from jobdeck import Client, JobHandle, JobList
from jobdeck.submitting import request_body
from portal.text import yaml
from tests.helpers import job_file

TRAIN = """
import os, pathlib
for step, loss in enumerate([0.9, 0.3, 0.5]):
    print(f"step={step} loss={loss}")
pathlib.Path(os.environ["JOBDECK_OUTPUT_DIR"], "model.txt").write_text(" ".join(sorted(os.listdir())))
"""


@pytest.fixture
def client(local_portal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Client(local_portal.url, local_portal.token)


def keys(*arguments, **more):
    return yaml.load(job_file(*arguments, **more)).data


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def printed(job, **options):
    return [line.text for line in job.logs(**options)]


def test_a_file_is_uploaded_followed_measured_and_downloaded(client, tmp_path):
    text = job_file("python train.py", working_dir="src", excludes=[".env"])
    write(tmp_path / "project", {"job.yaml": text, "src/train.py": TRAIN, "src/.env": "secret"})
    [job] = client.submit(tmp_path / "project/job.yaml", name="training")

    lines = list(job.logs(follow=True))
    assert [(str(line), line.pod) for line in lines[:1]] == [("step=0 loss=0.9", "main-0")]
    assert lines[0].time <= datetime.now(UTC) and list(job.logs()) == lines
    assert (job.name, job.state, printed(job, tail=1)) == ("training", "succeeded", ["step=2 loss=0.5"])
    assert [(point.step, point.value) for point in job.metrics()["loss"]] == [(0, 0.9), (1, 0.3), (2, 0.5)]
    assert job.results()["loss"] == jobdeck.MetricSummary(last=0.5, best=0.3, last_step=2)
    [model] = job.download(tmp_path / "out")
    assert (model, model.read_text()) == (tmp_path / "out/model.txt", "train.py")
    with pytest.raises(jobdeck.OutputsMissing, match="There is no output absent"):
        job.download("again", ["model.txt", "absent"])
    assert (tmp_path / "again/model.txt").exists()


def test_a_dict_a_template_and_a_command_keep_the_users_text(client, tmp_path):
    words = "é 🙂 'a' \"b\" $HOME ${x}; #"
    write(tmp_path, {"main.py": "import sys; print(sys.argv[1])"})
    jobs = JobList(
        client.submit(keys("echo ${words} 🙂", working_dir=".") | {"working_dir": tmp_path}, values={"words": words})
        + client.submit(template="shell", values={"command": "echo $JOBDECK_INDEX", "pods": 2, "cpu": 0.01})
        + client.submit(command=["python", "main.py", words], working_dir=".", values={"cpu": "10m"})
    )
    assert [sorted(printed(job)) for job in jobs.wait()] == [[f"{words} 🙂"], ["0", "1"], [words]]


def test_waiting_for_a_sweep_names_the_jobs_that_failed(client):
    jobs = client.submit(keys("test ${n} != 3"), sweep={"n": range(8)})
    with pytest.raises(jobdeck.JobFailed, match=r"1 job did not succeed.\ntest n=3 .* exited with code 1") as failure:
        jobs.wait()
    assert pickle.loads(pickle.dumps(failure.value)).job_ids == [jobs[3].id]
    assert [job.values["n"] for job in jobs.wait(check=False) if job.state == "succeeded"] == list("0124567")
    assert {job.id for job in client.jobs(job_set=jobs[0].job_set_id)} == {job.id for job in jobs}
    assert [job.id for job in client.jobs(job_set=jobs[0].job_set_id, state="failed", limit=3)] == [jobs[3].id]


def test_a_wait_that_times_out_leaves_the_job_running_until_it_is_cancelled(client):
    [job] = jobs = client.submit(keys("echo started; exec sleep 600"))
    assert next(job.logs(follow=True)).text == "started"
    with pytest.raises(TimeoutError, match=job.id):
        job.wait(timeout=0.2)
    assert not client.job(job.id).has_ended
    with pytest.raises(jobdeck.JobFailed, match="Cancelled by admin"):
        jobs.cancel().wait()


def test_a_skipped_job_is_no_failure():
    data = {"id": "a", "name": "", "url": "", "job_set": None, "state": "cancelled", "ended_at": "now"}
    assert JobHandle(None, data | {"is_skipped": True}).wait().state == "cancelled"
    assert JobHandle(None, data | {"is_skipped": False}).has_failed


def test_after_is_sent_only_when_it_is_given(client):
    [first] = client.submit(keys())
    assert "after" not in request_body(client, keys(), after=[])
    assert request_body(client, keys(), after=[first, "abc:failed"])["after"] == [first.id, "abc:failed"]
    assert request_body(client, keys(), after="abc")["after"] == ["abc"]


@pytest.mark.parametrize(
    ("steps", "seen"),
    [
        ([{"working_dir": "a"}, {}], ["one two", "one two"]),
        ([{"working_dir": "a", "excludes": ["two"]}, {}], ["one", "one"]),
        ([{"working_dir": "a", "excludes": ["two"]}, {"working_dir": "a", "excludes": ["one"]}], ["one", "two"]),
        ([{"working_dir": "a"}, {"working_dir": "./b/"}], ["one two", "three"]),
        ([{"py_modules": ["b"]}, {"working_dir": "a"}], ["*", "one two"]),
        ([{"working_dir": "a"}, {"working_dir": "b"}, {}], ["one two", "three", "*"]),
        ([{"working_dir": "a"}, {"working_dir": "a", "excludes": ["two"]}, {}], ["one two", "one", "one"]),
    ],
)
def test_the_jobs_of_one_file_may_need_different_files(client, tmp_path, steps, seen):
    write(tmp_path, {"a/one": "", "a/two": "", "b/three": "", "unnamed": ""})
    jobs = client.submit([keys("echo *", **step) for step in steps]).wait()
    assert [printed(job)[0] for job in jobs] == seen


def test_a_step_with_a_folder_is_accepted_beside_steps_with_requirements(client, tmp_path):
    write(tmp_path, {"requirements.txt": "emoji", "other.txt": "numpy"})
    steps = [{"working_dir": "."}, {"requirements": ["emoji"]}, {"requirements": "requirements.txt"}]
    body = request_body(client, [{"entrypoint": "true"} | step for step in steps])
    assert client.post("jobs/preview/", body)["count"] == 3
    body = request_body(client, [{"entrypoint": "true", "requirements": f"{n}.txt"} for n in ("requirements", "other")])
    assert client.post("jobs/preview/", body)["count"] == 2


def test_each_refusal_has_its_own_exception(client, local_portal):
    with pytest.raises(jobdeck.InputError) as refusal:
        client.submit(text="entrypoint: x\nmax_retries: many")
    assert [(each.line, each.field) for each in refusal.value.problems] == [(2, "max_retries")]
    for error, words, call in [
        (jobdeck.InputError, "absent.yaml cannot be read", lambda: client.submit("absent.yaml")),
        (jobdeck.InputError, "as text=", lambda: client.submit(job_file())),
        (jobdeck.InputError, "Give either", lambda: client.submit(keys(), template="shell")),
        (jobdeck.InputError, "not on this machine", lambda: client.submit(keys(working_dir="absent"))),
        (jobdeck.InputError, "no parameter entrypoint", lambda: client.submit(template="spark", command="true")),
        (jobdeck.InputError, "letters and digits", lambda: client.job("../queues")),
        (TypeError, "no option qeueu", lambda: client.submit(keys(), qeueu="default")),
        (jobdeck.NotFound, "There is no job", lambda: client.job("absent")),
        (jobdeck.TokenRefused, "unknown", lambda: Client(local_portal.url, "jd_wrong").jobs()),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_a_preview_submits_nothing_and_no_repr_shows_the_token(client):
    before = len(client.jobs())
    assert client.preview(keys("echo ${n}"), sweep={"n": [1, 2]})["count"] == 2
    assert len(jobs := client.jobs()) == before
    assert client.token not in json.dumps([repr(client), repr(jobs)])


def test_paths_start_beside_the_file_for_a_program_and_here_for_a_command(client, local_portal, tmp_path):
    files = {"jobs/job.yaml": job_file("echo *", working_dir="."), "jobs/lost.yaml": job_file(working_dir="jobs")}
    write(tmp_path, files | {"airflow.cfg": ""})
    assert printed(client.submit("jobs/job.yaml").wait()[0]) == ["job.yaml lost.yaml"]
    with pytest.raises(jobdeck.InputError, match="jobs is not on this machine"):
        client.submit("jobs/lost.yaml")
    assert local_portal.cli("submit", "jobs/job.yaml", "-f", "--raw", cwd=tmp_path).stdout == "airflow.cfg jobs\n"


def test_a_route_may_be_written_with_a_query_and_with_or_without_slashes(client):
    made = [client.post("jobs", {"text": job_file(name="routed")})["jobs"][0]["id"] for _ in range(2)]
    assert [job["id"] for job in client.get("jobs/?limit=1")["results"]] == [made[1]]
    assert [job["id"] for job in client.get("jobs?limit=1", offset=1)["results"]] == [made[0]]
    assert {client.get(f"{start}/jobs/{made[0]}")["name"] for start in ("", "/api/v1")} == {"routed"}
    JobList(map(client.job, made)).wait()


def test_dates_sets_and_numbers_arrive_as_text(client):
    jobs = client.submit(keys("echo ${day} ${n}"), values={"day": date(2026, 3, 1)}, sweep={"n": {10, 9}})
    jobs += client.submit(template="shell", command=["echo", 3, 0.5], values={"cpu": 0.01})
    assert [printed(job) for job in jobs.wait()] == [["2026-03-01 9"], ["2026-03-01 10"], ["3 0.5"]]
    with pytest.raises(jobdeck.InputError, match="A generator cannot be sent"):
        client.submit(keys("echo ${n}"), sweep={"n": (n for n in (1, 2))})

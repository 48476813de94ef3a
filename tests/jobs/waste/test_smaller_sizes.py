import pytest
from django.utils import timezone

from jobs import actions
from jobs.clusters import machines
from jobs.diagnosis import log_tail
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt, Job, Workspace
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.waste.smaller_size import WITHDRAWN
from jobs.workspaces import actions as workspaces
from portal.text.quantities import GIB
from quotas.billing.actions import set_rates
from tests.helpers import BUSYBOX, api_of, browser_of, finish, job_file, submit
from tests.jobs.waste.conftest import NODE_LOST, OWN_FAULT, waste

LARGE = {"cpu": "8", "memory": "20Gi"}
LITTLE = {"cpu": 1, "memory": 1}
NO_MEMORY = [
    Finding("out-of-memory", "Pod main-0 ran out of its 20 GiB of memory.", permanent=True),
    Finding("failed", "Pod main-0 exited with code 1.", log_tail.UNKNOWN, evidence="Killed"),
]


def ran(pods, job, cause=None):
    pods.start(job, LITTLE)
    pods.wait(6)
    pods.end(job, cause)
    return job


def advice(user, job):
    return api_of(user).get(f"/api/v1/jobs/{job.pk}/").json()["attempts"][-1]["smaller_sizes"]


def row_of(user, job):
    return next(each for each in waste(user)["jobs"] if each["id"] == job.pk)


def remedies(user, job, about):
    return [(each["text"], each["path"]) for each in row_of(user, job)["remedies"] if each["about"] == about]


def run_smaller(user, job, **fields):
    answer = browser_of(user).post(f"/jobs/{job.pk}/size/run/", {"form_key": "once", **fields})
    return Job.objects.get(pk=answer.url.split("/")[2])


def test_a_job_runs_again_with_the_smaller_size_once(pods, developer):
    job = pods.run(developer, {"cpu": 2, "memory": 5, "gpu": 0}, gpu=1, **LARGE)
    pods.wait(6)
    pods.end(job)
    assert f"/jobs/{job.pk}/size/" in browser_of(developer).get(job.get_absolute_url()).text
    smaller = run_smaller(developer, job)
    assert [smaller.demand.get(name, 0) for name in ("cpu", "memory", "gpu")] == [3000, 8 * GIB, 0]
    assert run_smaller(developer, job) == smaller != job
    assert "the smaller size" in browser_of(developer).get(f"/new/file/?clone={smaller.pk}").text


def test_a_named_machine_gives_way_to_a_share_of_one(pods, cluster, developer, operator):
    set_rates(cluster, {}, actor=operator)
    machines.change(cluster, catalogue="name,cpu,memory,price\nbox,16,64Gi,10", actor=operator)
    groups = {"worker_nodes": [{"name": "main", "instance_type": "box"}]}
    job = pods.run(developer, {"cpu": 3, "memory": 4}, compute_config=groups)
    pods.wait(6)
    pods.end(job)
    assert '"saving">0.75 USD</strong> of the 1.00' in browser_of(developer).get(f"/jobs/{job.pk}/size/").text
    assert run_smaller(developer, job).spec.groups[0].share == 0.25


@pytest.mark.parametrize(
    ("use", "minutes", "cause", "said"),
    [
        (None, 6, None, "was not measured"),
        ({"cpu": 1, "memory": 1}, 2, None, "Too little of its run"),
        ({"cpu": 8, "memory": 1}, 6, NO_MEMORY[0], "run out of memory"),
        ({"cpu": 6, "memory": 15}, 6, None, "too little room"),
    ],
)
def test_no_size_is_named_that_may_not_have_done(pods, developer, use, minutes, cause, said):
    job = pods.run(developer, use, **LARGE)
    pods.wait(minutes)
    pods.end(job, cause)
    page = browser_of(developer).get(f"/jobs/{job.pk}/size/").text
    assert said in page and "Run again with" not in page
    assert run_smaller(developer, job) == job


def test_the_size_also_fits_what_an_earlier_attempt_needed(pods, developer):
    job = pods.run(developer, {"cpu": 1, "memory": 6}, **LARGE)
    pods.wait(2)
    pods.end(job, NODE_LOST)
    pods.start(job, {"cpu": 1, "memory": 1})
    pods.wait(6)
    pods.end(job)
    assert waste(developer)["jobs"][0]["remedies"][0]["text"] == "2 CPU, 9 GiB a pod would have done"
    assert run_smaller(developer, job).demand["memory"] == 9 * GIB
    said = "Each pod of main would probably do with 2 CPU instead of 8, and 9Gi of memory instead of 20Gi."
    assert said in browser_of(developer).get(job.get_absolute_url()).text
    assert advice(developer, job) == [said]


def test_a_sweep_ranks_as_one_and_its_size_fits_its_hungriest_job(pods, developer, owner):
    request = SubmitRequest(job_file("echo ${n}", name="sweep", **LARGE), Inputs(sweep={"n": "1..4"}))
    jobs = submitting.submit(request, actor=developer)[0]
    for job, use in zip(jobs, [(1, 1), (3, 1), (1, 6), (8, 20)], strict=True):
        pods.start(job, dict(zip(("cpu", "memory"), use, strict=True)))
    pods.wait(6)
    for job in jobs:
        pods.end(job, OWN_FAULT if job == jobs[-1] else None)
    [row] = waste(owner)["jobs"]
    assert (row["kind"], row["jobs"], [each["about"] for each in row["remedies"]]) == ("set", 4, ["size", "failed"])
    page = browser_of(owner).get(row["remedies"][0]["path"].partition("#")[0])
    size = page.context["size"]
    assert (size.shapes["main"].in_words, size.jobs, size.other_jobs) == (["4 CPU", "9 GiB"], 3, 1)
    assert float(page.context["saving"].amount) == pytest.approx(3 * (6 - 2.9) / 10)
    assert len(page.context["works"]) == 4 and OWN_FAULT.message in page.text
    assert run_smaller(developer, size.attempt.job, for_set="yes").demand["memory"] == 9 * GIB


def test_a_suggestion_is_withdrawn_everywhere_once_a_run_with_it_has_failed(pods, developer):
    browser, job = browser_of(developer), ran(pods, submit(developer, max_retries=0, **LARGE))
    other = ran(pods, submit(developer, "echo other work", **LARGE))
    smaller = ran(pods, run_smaller(developer, job), NO_MEMORY[1])
    assert remedies(developer, job, "size") == [(WITHDRAWN, smaller.get_absolute_url())]
    for path in (job.get_absolute_url(), f"/jobs/{job.pk}/size/"):
        page = browser.get(path).text
        assert f'href="{smaller.get_absolute_url()}">See that run' in page and "would probably" not in page
    assert advice(developer, job) == [] != advice(developer, other)
    assert run_smaller(developer, job, form_key="twice") == job

    page = browser.get(smaller.get_absolute_url()).text
    assert "likely cause is the smaller size" in smaller.reason and "cannot tell why" not in page
    assert "Run again with the old size" in page and f'action="/jobs/{job.pk}/run-again/"' in page
    assert row_of(developer, smaller)["total"]["failed"] == "0.000000"
    assert "probably too small" in remedies(developer, smaller, "size")[0][0]

    [restored], _ = actions.run_again(job, actor=developer)
    assert ran(pods, restored).demand == job.demand
    assert remedies(developer, restored, "size") == [(WITHDRAWN, smaller.get_absolute_url())]


def test_a_suggested_size_is_not_blamed_for_a_lost_node_or_once_it_has_worked(pods, developer):
    job = ran(pods, submit(developer, max_retries=0, **LARGE))
    smaller = ran(pods, run_smaller(developer, job), NODE_LOST)
    assert advice(developer, job)
    [again], _ = actions.run_again(ran(pods, smaller), actor=developer)
    assert "smaller size" not in ran(pods, again, OWN_FAULT).reason
    assert advice(developer, job) and row_of(developer, again)["total"]["failed"] != "0.000000"


def sweep_of(user):
    request = SubmitRequest(job_file("echo ${n}", name="sweep", max_retries=0, **LARGE), Inputs(sweep={"n": "1..2"}))
    return submitting.submit(request, actor=user)[0]


def test_a_sets_suggestion_is_withdrawn_too(pods, developer):
    jobs = [ran(pods, job) for job in sweep_of(developer)]
    smaller = ran(pods, run_smaller(developer, jobs[0], for_set="yes"), OWN_FAULT)
    [row] = waste(developer)["jobs"]
    assert row["remedies"] == [{"about": "size", "text": WITHDRAWN, "path": smaller.get_absolute_url()}]
    assert WITHDRAWN in browser_of(developer).get("/costs/waste/", {"of": row["key"]}).text


def test_a_set_keeps_its_memory_if_one_of_its_jobs_ran_out(pods, developer):
    fine, _ = (ran(pods, job, cause) for job, cause in zip(sweep_of(developer), [None, NO_MEMORY[0]], strict=True))
    smaller = run_smaller(developer, fine, for_set="yes")
    assert (smaller.demand["cpu"], smaller.demand["memory"]) == (2000, 20 * GIB)


@pytest.mark.parametrize(("cause", "memory"), [(OWN_FAULT, 5), *((each, 20) for each in NO_MEMORY)])
def test_a_failed_jobs_row_has_a_size_up_to_the_failure(pods, developer, cause, memory):
    job = ran(pods, submit(developer, max_retries=0, **LARGE), cause)
    [(text, path)] = remedies(developer, job, "size")
    assert text == f"2 CPU, {memory} GiB a pod would have done up to the failure"
    assert remedies(developer, job, "failed") == [(cause.message, f"/jobs/{job.pk}/?attempt=1")]
    page = browser_of(developer).get(path).text
    assert "measured only up to the failure" in page and "Run again with" not in page


def test_a_row_without_a_size_says_why(pods, developer):
    job = pods.run(developer, **LARGE)
    pods.wait(6)
    pods.end(job)
    assert remedies(developer, job, "size") == [("None can be named. What its pods used was not measured.", "")]


def test_an_idle_workspaces_row_has_a_size_and_something_to_do(pods, clock, developer, owner):
    workspace = workspaces.create("dev", {"image": BUSYBOX, **LARGE}, actor=developer)
    job = pods.start(workspace.job, {"cpu": 0, "memory": 1})
    clock.advance(seconds=30)
    Workspace.objects.mark_active(timezone.now())
    pods.idle.append(job)
    pods.wait(20)
    assert remedies(owner, job, "size")[0][0].endswith("would have done so far")
    assert remedies(owner, job, "idle")[0][1] == job.get_absolute_url()
    assert 'form="cancel"' in browser_of(owner).get(job.get_absolute_url()).text

    finish(job, Attempt.Outcome.CANCELLED)
    [(text, path)] = remedies(owner, job, "size")
    assert text == "0.1 CPU, 5 GiB a pod would have done"
    page = browser_of(owner).get(path).text
    assert "so far" not in page and "Only developer can change its size" in page
    assert remedies(owner, job, "idle")[0][0].startswith("Ask developer to stop it")
    assert remedies(developer, job, "idle")[0][1] == workspace.get_absolute_url()
    total = row_of(owner, job)["total"]
    assert total["unused"] == "0.000000" and float(total["unknown"]) > 0


def test_the_saving_leaves_out_unmeasured_time_as_waste_does(pods, clock, developer):
    job = pods.run(developer, {"cpu": 0.05, "memory": 0.05}, cpu="8", memory="1Gi")
    clock.advance(minutes=1)
    pods.wait(5)
    pods.end(job)
    total, page = row_of(developer, job)["total"], browser_of(developer).get(f"/jobs/{job.pk}/size/")
    saving = page.context["saving"]
    assert 0.9 * float(total["unused"]) < saving.amount < float(total["unused"])
    assert float(saving.other_cost) == pytest.approx(float(total["unknown"]), abs=2e-6)
    assert "went on time that was not measured" in page.text

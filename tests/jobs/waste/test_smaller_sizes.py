import pytest

from jobs.clusters import machines
from jobs.models import Job
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.text.quantities import GIB
from quotas.billing.actions import set_rates
from tests.helpers import browser_of, job_file
from tests.jobs.waste.conftest import NODE_LOST, OWN_FAULT, waste

LARGE = {"cpu": "8", "memory": "20Gi"}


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
        ({"cpu": 1, "memory": 1}, 6, OWN_FAULT, "It failed"),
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


def test_a_sweep_ranks_as_one_and_its_size_fits_its_hungriest_job(pods, developer, owner):
    request = SubmitRequest(job_file("echo ${n}", name="sweep", **LARGE), Inputs(sweep={"n": "1..4"}))
    jobs = submitting.submit(request, actor=developer)[0]
    for job, use in zip(jobs, [(1, 1), (3, 1), (1, 6), (8, 20)], strict=True):
        pods.start(job, dict(zip(("cpu", "memory"), use, strict=True)))
    pods.wait(6)
    for job in jobs:
        pods.end(job, OWN_FAULT if job == jobs[-1] else None)
    [row] = waste(owner)["jobs"]
    assert (row["kind"], row["jobs"], [each["about"] for each in row["remedies"]]) == ("set", 4, ["unused", "failed"])
    page = browser_of(owner).get(row["remedies"][0]["path"].partition("#")[0])
    size = page.context["size"]
    assert (size.shapes["main"].in_words, size.jobs, size.other_jobs) == (["4 CPU", "9 GiB"], 3, 1)
    assert float(size.saving) == pytest.approx(3 * (6 - 2.9) / 10)
    assert len(page.context["works"]) == 4 and OWN_FAULT.message in page.text
    assert run_smaller(developer, size.attempt.job, for_set="yes").demand["memory"] == 9 * GIB

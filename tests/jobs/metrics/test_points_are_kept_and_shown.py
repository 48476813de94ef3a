import csv
import io
import json
import math
import random
import re
from array import array

import pytest
from asgiref.sync import async_to_sync

from jobs import tasks
from jobs.metrics import catching_up, series
from jobs.models import Attempt, Job, MetricCursor, PodLog, Redraws, Series
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from tests.helpers import admit, api_of, at_once, browser_of, finish, job_file, log_of, submit
from tests.jobs.metrics.corpus import output_of


def streamed(response):
    async def read():
        return b"".join([piece async for piece in response.streaming_content])

    return async_to_sync(read)().decode()


def points(job, user, query=""):
    answer = json.loads(streamed(api_of(user).get(f"/api/v1/jobs/{job.pk}/metrics/{query}")))
    return {name: [(each["step"], each["value"]) for each in found] for name, found in answer["metrics"].items()}


def traces(response):
    figures = re.findall(r'type="application/json">(.*?)</script>', response.text)
    return [{each["name"]: each for each in json.loads(figure)["data"]} for figure in figures]


def test_a_jobs_points_come_from_all_its_attempts_and_pods(cluster, developer, prints):
    job = admit(submit(developer, pods=2))
    prints(job, "step=1 loss=3.0\nstep=2 loss=nan", is_complete=True)
    finish(job, Attempt.Outcome.EVICTED)
    prints(job, "step=2 loss=0.5", index=1)
    prints(job, "step=2 loss=2.0\naccuracy=0.75")

    assert points(job, developer) == {"accuracy": [(1, 0.75)], "loss": [(1, 3), (2, None), (2, 2), (2, 0.5)]}
    assert points(job, developer, "?attempt=2&pod=main-1") == {"loss": [(2, 0.5)]}
    loss = api_of(developer).get(f"/api/v1/jobs/{job.pk}/results/").json()["metrics"]["loss"]
    assert loss == {"last": 2, "last_step": 2, "best": 0.5, "goal": "min", "count": 4, "nan_count": 1}
    table = streamed(api_of(developer).get(f"/api/v1/jobs/{job.pk}/metrics/download/?name=loss"))
    assert table.splitlines()[2] == "loss,1,main-0,2,2031-01-30T12:00:00.000001+00:00,nan"

    [chart] = traces(browser_of(developer).get(f"/jobs/{job.pk}/metrics/"))
    assert list(chart) == ["Attempt 1, main-0", "Attempt 2, main-0", "Attempt 2, main-1", "nan"]
    assert (chart["nan"]["x"], chart["nan"]["y"]) == ([2], [3])


@pytest.mark.parametrize("name", ["hugging_face_5", "keras_bar", "lightning_tqdm"])
def test_reading_as_the_log_grows_gives_what_reading_it_at_the_end_does(developer, prints, name, monkeypatch):
    early, late, output = submit(developer), submit(developer), output_of(name)
    for line in re.sub(rb"(?<=\])\r", b"[jobdeck:more]\n\r", output).removesuffix(b"\n").split(b"\n"):
        prints(early, line + b"\n")
        catching_up.catch_up(PodLog.objects.all())
    prints(late, output, is_complete=True)
    tasks.read_metrics()

    assert points(early, developer) == points(late, developer) != {}
    assert log_of(early) == log_of(late)
    assert not Redraws.objects.exists()
    assert [each.pod_log.pod.attempt.job for each in MetricCursor.objects.all()] == [early]


def test_readers_that_race_store_each_point_once(transactional_db, developer, prints, monkeypatch):
    monkeypatch.setattr(catching_up, "LINES_AT_ONCE", 70)
    job = submit(developer)
    prints(job, "\n".join(f"step={step} loss={step}.5" for step in range(600)), is_complete=True)
    at_once(3, lambda: catching_up.catch_up(PodLog.objects.all()))
    assert points(job, developer) == {"loss": [(step, step + 0.5) for step in range(600)]}


def test_a_job_that_switches_metrics_off_has_none(developer, prints):
    job = submit(developer, metrics=False)
    prints(job, "\rloss=0.5\rstep=1 loss=0.4", is_complete=True)
    assert points(job, developer) == {}
    assert not Redraws.objects.exists()


@pytest.mark.parametrize("count", [5, 3000, 40_000])
def test_a_thinned_curve_keeps_its_ends_its_spikes_and_its_nan(developer, prints, count):
    job, chance = submit(developer), random.Random(count)
    prints(job, "hello")
    values = [chance.random() for _ in range(count)]
    values[1], values[count // 2], values[-2] = 9.0, -9.0, math.nan
    every = [number for step, value in enumerate(values) for number in (step, 0, value)]
    for start in range(0, len(every), 3 * 1700):
        series.append(job.pk, PodLog.objects.get().pk, {"loss": every[start : start + 3 * 1700]})

    stored = Series.objects.get()
    assert b"".join(each.tobytes() for each in series.every_point(stored)) == array("d", every).tobytes()
    assert (stored.count, stored.nan_count, stored.lowest, stored.highest) == (count, 1, -9, 9)
    steps = list(series.thinned(stored, 200)[::3])
    assert {0, 1, count // 2, count - 2, count - 1} <= set(steps)
    assert steps == sorted(set(steps))
    assert min(count, 100) <= len(steps) <= 210


@pytest.fixture
def sweep(developer, prints):
    text = job_file("train ${lr} ${model}", job_set="search")
    inputs = Inputs(values={"model": "same"}, sweep={"lr": "0.1,1e-3,0.02,=1+1"})
    jobs, _ = submitting.submit(SubmitRequest(text, inputs), actor=developer)
    for job, (best, last) in zip(jobs, [(0.5, "nan"), (0.2, 0.9), (0.3, 0.3)], strict=False):
        prints(job, f"step=1 val_loss={best} speed=1.5\nstep=2 val_loss={last} speed=2.5", is_complete=True)
    return Job.objects.first().job_set


@pytest.mark.parametrize(
    ("order", "rates"),
    [
        ("", ["1e-3", "0.02", "0.1", "=1+1"]),
        ("last val_loss", ["0.02", "1e-3", "0.1", "=1+1"]),
        ("-last val_loss", ["1e-3", "0.02", "0.1", "=1+1"]),
        ("-lr", ["=1+1", "0.1", "0.02", "1e-3"]),
        ("nonsense", ["1e-3", "0.02", "0.1", "=1+1"]),
    ],
)
def test_a_sets_table_sorts_by_results_and_by_swept_values(sweep, developer, order, rates):
    response = browser_of(developer).get(f"/job-sets/{sweep.pk}/results/", {"by": order})
    assert response.context["columns"] == ["job", "state", "lr", "last val_loss", "best val_loss", "last speed"]
    assert [cells[0] for _, _, cells in response.context["rows"]] == rates
    assert list(traces(response)[0]) == [f"lr={each}" for each in rates if each != "=1+1"] + ["nan"]


def test_a_sets_results_are_exported_with_text_left_as_text(sweep, developer):
    text = browser_of(developer).get(f"/job-sets/{sweep.pk}/results/?csv=results").content.decode("utf-8-sig")
    rows = [(each["lr"], each["best val_loss"]) for each in csv.DictReader(io.StringIO(text))]
    assert rows == [("1e-3", "0.2"), ("0.02", "0.3"), ("0.1", "0.5"), ("'=1+1", "")]
    answer = api_of(developer).get(f"/api/v1/job-sets/{sweep.pk}/results/").json()
    assert (answer["swept"], answer["jobs"][0]["metrics"]["val_loss"]["last"]) == (["lr"], None)

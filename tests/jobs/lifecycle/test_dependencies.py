import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from jobdeck.errors import InputError
from jobs import actions, job_sets, library
from jobs.models import Attempt, Job, JobSet
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.prepare import Preparer
from jobs.submit.request import SubmitRequest
from portal.core.workers import heartbeats
from quotas.departments import actions as quota_actions
from quotas.departments.usage import Overview
from quotas.engine_input.replay_input import claims_during
from quotas.spec.departments import Role
from tests.helpers import admit, admit_all, api_of, at_once, browser_of, finish, job_file, post_json, submit
from tests.jobs.notices.test_notices import FAILURE, opt_in, told

pytestmark = pytest.mark.usefixtures("cluster")

NIGHTLY = {"prepare": {}, "train": {"after": ["prepare"]}, "evaluate": {"after": ["train"]}}


def pipeline_file(steps):
    return "---\n".join(job_file(name=name, **keys) for name, keys in steps.items())


class Run:
    def __init__(self, user, steps, **inputs):
        jobs, _ = submitting.submit(SubmitRequest(pipeline_file(steps), Inputs(**inputs)), actor=user)
        self.job_set = jobs[0].job_set
        admit_all()

    @classmethod
    def of(cls, job_set):
        run = cls.__new__(cls)
        run.job_set = job_set
        return run

    def __getitem__(self, name):
        return job_sets.current_jobs(self.job_set).get(name=name)

    def named(self, state):
        return set(job_sets.current_jobs(self.job_set).filter(state=state).values_list("name", flat=True))

    def end(self, *names, how=()):
        for name in names:
            assert self[name].state == "starting"
            finish(self[name], *how)
            admit_all()

    @property
    def progress(self):
        return job_sets.with_progress([self.job_set])[0].progress


def after(user, *ids, **keys):
    [job], _ = submitting.submit(SubmitRequest(job_file(**keys), Inputs(after=list(ids))), actor=user)
    return admit(job)


def test_a_waiting_step_says_what_for_and_holds_nothing(developer, cluster):
    run = Run(developer, NIGHTLY)
    train = run["train"]
    assert (train.state, train.reason, train.queue_position) == ("queued", "Waiting for prepare to succeed.", None)
    assert Overview(cluster).usage("research").waiting_jobs == 0
    assert claims_during(train.created_at, timezone.now()).count() == 1
    run.end("prepare")
    assert (run.named("starting"), run.named("queued")) == ({"train"}, {"evaluate"})
    run.end("train", "evaluate")
    assert run.progress.has_succeeded


def test_a_step_joins_the_end_of_its_queue_and_keeps_that_place_when_it_is_tried_again(developer, research, operator):
    run = Run(developer, NIGHTLY | {"train": {"after": ["prepare"], "max_retries": 1}})
    quota_actions.change_department(research, is_paused=True, actor=operator)
    submit(developer)
    run.end("prepare")
    assert run["train"].queue_position == 2
    quota_actions.change_department(research, is_paused=False, actor=operator)
    admit_all()
    finish(run["train"], Attempt.Outcome.EVICTED)
    first, second = (each.claim.waiting_since for each in run["train"].attempts.all())
    assert first == second > run["prepare"].ended_at
    assert admit(run["evaluate"]).state == "queued"


HANDLED = NIGHTLY | {
    "alert": {"after": {"evaluate": "failed"}},
    "page": {"after": ["alert"]},
    "clean": {"after": {"evaluate": "ended"}},
}


def test_a_failure_cancels_what_needed_it_and_starts_what_waited_for_one(developer):
    run = Run(developer, HANDLED)
    run.end("prepare", how=FAILURE)
    assert (run.named("cancelled"), run.named("starting")) == ({"train", "evaluate"}, {"alert", "clean"})
    assert run["train"].reason == "It could never start: it waited for prepare to succeed, but that failed."
    assert run["evaluate"].reason.endswith("it waited for train to succeed, but that could not start either.")
    assert run["train"].findings[0]["code"] == "dependency-failed"


def test_a_step_that_was_not_needed_is_no_failure(developer):
    opt_in(developer)
    run = Run(developer, HANDLED, name="nightly")
    run.end("prepare", "train", "evaluate", "clean")
    assert (run.named("cancelled"), run.progress.has_succeeded) == ({"alert", "page"}, True)
    assert run["alert"].reason == "It was not needed: it runs only after a failure, and there was none."
    assert told(developer) == [f"Pipeline {run.job_set} succeeded"]
    assert after(developer, run.job_set.pk).state == "starting"


def test_a_cancelled_step_is_no_failure_to_tell_of_and_no_success(developer):
    run = Run(developer, HANDLED)
    actions.cancel(run["train"], actor=developer)
    admit_all()
    assert run["evaluate"].reason.endswith("but that was cancelled.")
    run.end("prepare", "clean")
    assert (run["alert"].is_skipped, run.progress.is_finished, run.progress.has_succeeded) == (True, True, False)


def test_cancelling_the_set_starts_no_later_step(developer):
    run = Run(developer, HANDLED)
    assert actions.cancel_set(run.job_set, actor=developer) == 6
    finish(run["prepare"])
    admit_all()
    assert run.named("cancelled") == set(HANDLED)


def test_each_run_is_a_set_of_its_own(developer):
    steps = NIGHTLY | {"prepare": {"job_set": "nightly"}}
    first, second = Run(developer, steps), Run(developer, steps)
    first.end("prepare", how=FAILURE)
    assert [each.name.split("-")[0] for each in JobSet.objects.all()] == ["nightly", "nightly"]
    assert second.named("queued") == {"train", "evaluate"}


def test_the_steps_share_one_queue(developer, operator):
    quota_actions.create_department("other", members={"developer": Role.MEMBER}, actor=operator)
    with pytest.raises(InputError, match="A pipeline runs in one queue, and a goes to research"):
        Run(developer, {"a": {"queue": "research"}, "b": {"queue": "other", "after": ["a"]}})


SWEPT = {
    "train": {"entrypoint": "x ${lr}", "sweep": {"lr": ["1", "2"]}},
    "test": {"entrypoint": "x ${lr}", "after": ["train"]},
    "pick": {"after": ["test"]},
}


def test_a_swept_step_waits_for_the_job_with_its_value_and_the_next_for_all(developer):
    run = Run(developer, SWEPT)
    run.end("train lr=2", "test lr=2")
    assert run.named("queued") == {"test lr=1", "pick"}
    run.end("train lr=1", "test lr=1")
    assert run.named("starting") == {"pick"}


def test_retry_failed_goes_on_from_the_failed_step_and_keeps_what_came_before(developer):
    run = Run(developer, HANDLED)
    run.end("prepare")
    run.end("train", how=FAILURE)
    run.end("alert", "page", "clean")
    prepare = run["prepare"]
    retried = actions.retry_failed(run.job_set, actor=developer)
    assert [job.name for job in retried] == ["train", "evaluate", "alert", "page", "clean"]
    admit_all()
    run.end("train", "evaluate", "clean")
    assert (run["prepare"], run.progress.has_succeeded) == (prepare, True)
    assert actions.retry_failed(run.job_set, actor=developer) == []


def test_retrying_one_job_of_a_sweep_leaves_the_others_and_what_follows_only_those(developer):
    run = Run(developer, SWEPT)
    run.end("train lr=1", how=FAILURE)
    retried = actions.retry_failed(run.job_set, actor=developer)
    assert [job.name for job in retried] == ["train lr=1", "test lr=1", "pick"]
    admit_all()
    run.end("train lr=1", "test lr=1", "train lr=2")
    assert run["pick"].state == "queued"
    run.end("test lr=2", "pick")


def test_a_step_that_still_waits_goes_on_to_wait_for_the_retry(developer):
    run = Run(developer, {"train": SWEPT["train"], "report": {"after": {"train": "ended"}}})
    run.end("train lr=1", how=FAILURE)
    assert len(actions.retry_failed(run.job_set, actor=developer)) == 1
    run.end("train lr=2")
    assert run["report"].state == "queued"
    run.end("train lr=1", "report")


def test_running_a_cancelled_step_again_goes_on_from_it(developer):
    run = Run(developer, NIGHTLY)
    actions.cancel(run["train"], actor=developer)
    run.end("prepare")
    assert actions.retry_failed(run.job_set, actor=developer) == []
    with pytest.raises(InputError, match="a job that it waits for has not succeeded"):
        actions.run_again(run["evaluate"], actor=developer)
    assert [job.name for job in actions.run_again(run["train"], actor=developer)[0]] == ["train", "evaluate"]
    admit_all()
    run.end("train", "evaluate")


@pytest.mark.parametrize(
    ("how", "states"), [((), "starting starting cancelled"), (FAILURE, "cancelled starting starting")]
)
@pytest.mark.parametrize("has_ended_first", [False, True])
def test_a_job_waits_for_another_by_its_id(developer, how, states, has_ended_first):
    first = admit(submit(developer, name="first"))
    if has_ended_first:
        finish(first, *how)
    jobs = [after(developer, first.pk + condition) for condition in ("", ":ended", ":failed")]
    if not has_ended_first:
        assert [job.reason for job in jobs] == [f"Waiting for first to {verb}." for verb in ("succeed", "end", "fail")]
        finish(first, *how)
    assert [admit(job).state for job in jobs] == states.split()


def test_a_set_stands_for_the_jobs_that_it_has_at_that_time(developer):
    first = admit(submit(developer, job_set="s"))
    job = after(developer, first.job_set_id, job_set="s")
    submit(developer, job_set="s")
    finish(first)
    assert admit(job).state == "starting"


def test_nobody_depends_on_what_they_may_not_see(developer, outsider, operator, research):
    theirs = submit(outsider, name="secret", job_set="hidden")
    for key in (theirs.pk, theirs.job_set_id, "0123456789ab"):
        answer = post_json(api_of(developer), "jobs/", {"text": job_file(), "after": [key]})
        assert (answer.status_code, answer.json()["errors"][0]["message"]) == (
            400,
            f"There is no job or set {key} in your queues.",
        )
    with pytest.raises(InputError) as error:
        submit(developer, after=[theirs.pk])
    assert error.value.problems[0].line == job_file(after=[theirs.pk]).count("\n")

    quota_actions.change_department(
        research, members={"developer": Role.MEMBER, "outsider": Role.MEMBER}, actor=operator
    )
    job = after(outsider, theirs.pk, queue="research")
    assert theirs.get_absolute_url() not in browser_of(developer).get(job.get_absolute_url()).text
    with pytest.raises(InputError, match="a queue that you may not see"):
        actions.run_again(job, actor=developer)


def test_a_queue_whose_jobs_wait_for_others_is_busy_and_has_a_limit(developer, settings):
    settings.MAX_WAITING_JOBS = 4
    Run(developer, NIGHTLY)
    with pytest.raises(InputError, match="these 3 would make 5"):
        Run(developer, NIGHTLY)


def test_the_preview_counts_every_step_and_forecasts_the_first(developer):
    def preview(**body):
        return post_json(api_of(developer), "jobs/preview/", body).json()

    found = preview(text=pipeline_file(SWEPT), sweep={"lr": "1..1000"})
    assert (found["count"], found["verdict"]["code"], found["is_estimate"]) == (2001, "starts", False)
    assert preview(text=pipeline_file(NIGHTLY))["verdict"]["starting"] == 1
    assert preview(text=job_file(), after=[submit(developer).pk])["verdict"]["code"] == "depends"


def test_a_job_that_ends_while_another_is_submitted_after_it_is_not_missed(developer, transactional_db):
    for _ in range(10):
        first = admit(submit(developer))
        work = [lambda first=first: finish(first), lambda first=first: submit(developer, after=[first.pk])]
        [job] = filter(None, at_once(2, lambda work=work: work.pop()()))
        assert admit(job).state == "starting"


@pytest.mark.parametrize("seed", range(8))
def test_any_pipeline_ends_as_its_conditions_say_and_a_retry_completes_it(developer, seed):
    chance, steps = random.Random(seed), {"s0": {}}
    for number in range(1, 9):
        earlier = chance.sample(list(steps), min(len(steps), chance.randint(1, 2)))
        conditions = chance.choices(["succeeded", "ended", "failed"], [4, 1, 1], k=2)
        steps[f"s{number}"] = {"after": dict(zip(earlier, conditions, strict=False))}
    run = Run(developer, dict(chance.sample(list(steps.items()), len(steps))))
    for failing in (set(chance.sample(list(steps), 3)), set()):
        while running := sorted(run.named("starting")):
            name = chance.choice(running)
            assert all(run[each].is_final for each in steps[name].get("after", ()))
            run.end(name, how=FAILURE if name in failing else ())
        assert run.progress.is_finished
        for name, keys in steps.items():
            held = [(each, each in ("ended", run[other].outcome)) for other, each in keys.get("after", {}).items()]
            failures = [holds for each, holds in held if each == "failed"] or [True]
            is_met = any(failures) and all(holds for each, holds in held if each != "failed")
            assert (run[name].state != "cancelled") == is_met
        actions.retry_failed(run.job_set, actor=developer)
        admit_all()
    assert run.progress.has_succeeded


def test_a_failure_reaches_the_end_of_a_long_chain(developer):
    run = Run(developer, {"s0": {}} | {f"s{number + 1}": {"after": [f"s{number}"]} for number in range(50)})
    run.end("s0", how=FAILURE)
    admit_all()
    admit_all()
    assert len(run.named("cancelled")) == 50


def test_a_step_takes_as_many_queries_in_a_long_pipeline_as_in_a_short_one(developer, monkeypatch):
    monkeypatch.setattr(heartbeats, "EVERY_S", 0)  # or the clock would decide which pass writes one

    def queries(length):
        chain = {"s0": {}} | {f"s{number + 1}": {"after": [f"s{number}"]} for number in range(length)}
        run = Run(developer, chain | {"last": {"after": list(chain)}})
        run.end("s0")
        with CaptureQueriesContext(connection) as captured:
            run.end("s1")
        actions.cancel_set(run.job_set, actor=developer)
        finish(run["s2"])
        admit_all()
        return len(captured)

    assert queries(5) == queries(150)


def test_a_pipeline_can_be_a_template_whose_steps_share_its_parameters(developer, operator, research):
    form = {"title": "Nightly", "parameters": {"day": {"default": "today"}}}
    text = pipeline_file({"prepare": form, "train": {"entrypoint": "x ${day}", "after": ["prepare"]}})
    library.save("nightly", text, department=research, is_public=False, actor=operator)
    browser, address = browser_of(developer), reverse("job-from-template", args=["nightly"])
    assert 'value="nightly"' in browser.get(address).text
    answer = browser.post(address, {"form_key": "k", "queue": "research", "name": "nightly", "p-day": "monday"})
    assert answer.url == JobSet.objects.get(name__startswith="nightly-").get_absolute_url()
    post_json(api_of(developer), "jobs/", {"template": "nightly"})
    trained = Job.objects.filter(step="train").order_by("created_at")
    assert [job.spec.entrypoint for job in trained] == ["x monday", "x today"]


def test_steps_and_swept_jobs_of_one_size_are_routed_once(developer):
    prepared = Preparer(developer).prepare(SubmitRequest(pipeline_file(SWEPT)))
    assert len({id(each.route) for each in prepared}) == 1


def test_steps_that_a_failure_elsewhere_cancelled_can_be_retried_once_that_job_is(developer):
    earlier = admit(submit(developer, job_set="earlier"))
    run = Run(developer, NIGHTLY, after=[earlier.pk])
    finish(earlier, *FAILURE)
    admit_all()
    browser, retry = browser_of(developer), reverse("job-set-retry", args=[run.job_set.pk])
    assert "Retry the cancelled steps" in browser.get(run.job_set.get_absolute_url()).text
    assert "Nothing was submitted" in browser.post(retry, follow=True).text
    [again], _ = actions.run_again(earlier, actor=developer)
    assert "Submitted 3 jobs again" in browser.post(retry, follow=True).text
    finish(admit(again))
    admit_all()
    run.end(*NIGHTLY)


def test_a_clone_of_a_step_is_the_whole_pipeline_as_it_was_submitted(developer):
    earlier = submit(developer)
    run = Run(developer, SWEPT, name="nightly", sweep={"lr": "3..5"}, after=[f"{earlier.pk}:ended"])
    browser, address = browser_of(developer), reverse("job-from-file") + f"?clone={run['test lr=4'].pk}"
    form = browser.get(address).context["form"]
    answer = browser.post(address, {field.name: field.value() or "" for field in form})
    clone = JobSet.objects.exclude(pk=run.job_set.pk).get(name__startswith="nightly-")
    assert answer.url == clone.get_absolute_url()
    first, second = ({(job.name, job.reason) for job in each.jobs.all()} for each in (run.job_set, clone))
    assert first == second


def test_a_step_that_still_waits_for_another_is_about_the_retry_too(developer):
    both = {"report": {"after": {"a": "ended", "b": "ended"}}, "alert": {"after": {"a": "failed", "b": "ended"}}}
    run = Run(developer, {"a": {}, "b": {}} | both)
    run.end("a", how=FAILURE)
    [retry] = actions.retry_failed(run.job_set, actor=developer)
    run.end("b")
    assert run.named("queued") == {"report", "alert"}
    run.end("a")
    assert (run.named("starting"), run["alert"].is_skipped) == ({"report"}, True)
    assert run["report"].waits.filter(dependency__prerequisites__job=retry).exists()


def test_a_retry_is_refused_while_a_step_runs_on_the_failure(developer):
    run = Run(developer, {"a": {}, "report": {"after": {"a": "ended"}}})
    run.end("a", how=FAILURE)
    with pytest.raises(InputError, match="report has begun with the earlier result"):
        actions.retry_failed(run.job_set, actor=developer)
    run.end("report")
    assert [job.name for job in actions.retry_failed(run.job_set, actor=developer)] == ["a", "report"]


def test_running_a_step_that_succeeded_again_repeats_those_that_follow_it(developer):
    run = Run(developer, NIGHTLY)
    with pytest.raises(InputError, match="has not ended yet"):
        actions.run_again(run["prepare"], actor=developer)
    run.end(*NIGHTLY)
    answer = browser_of(developer).post(reverse("job-run-again", args=[run["train"].pk]))
    admit_all()
    assert (answer.url, run.progress.in_words) == (run["train"].get_absolute_url(), "1 succeeded, 1 starting, 1 queued")


@pytest.mark.parametrize(
    ("failing", "state"), [("a", "starting"), ("b", "starting"), ("ab", "starting"), ("", "cancelled")]
)
def test_of_several_that_may_fail_one_is_enough(developer, failing, state):
    run = Run(developer, {"a": {}, "b": {}, "alert": {"after": {"a": "failed", "b": "failed"}}})
    for name in "ab":
        assert run["alert"].reason == "Waiting for a or b to fail."
        run.end(name, how=FAILURE if name in failing else ())
    assert run["alert"].state == state


def test_a_set_may_be_given_by_its_name(developer):
    submit(developer, job_set="Tuning: 2")
    assert after(developer, "Tuning: 2:ended").reason == "Waiting for Tuning: 2 to end."


def test_a_steps_name_stays_text_in_the_graph(developer):
    run = Run(developer, {"<b>a": {}, "b": {"after": ["<b>a"]}})
    for subject in (run.job_set, run["b"]):
        page = browser_of(developer).get(subject.get_absolute_url()).text
        assert ("<b>a" in page, "&lt;b&gt;a" in page) == (False, True)


def test_a_long_pipelines_graph_shows_the_steps_around_the_first_that_has_not_succeeded(developer, monkeypatch):
    monkeypatch.setattr("jobs.views.pipelines.MOST_STEPS", 5)
    run = Run(developer, {"s0": {}} | {f"s{number + 1}": {"after": [f"s{number}"]} for number in range(11)})
    run.end(*(f"s{number}" for number in range(6)))
    graph = browser_of(developer).get(run.job_set.get_absolute_url()).context["graph"]
    assert ([each["name"] for each in graph["steps"]], len(graph["arrows"])) == (["s3", "s4", "s5", "s6", "s7"], 4)

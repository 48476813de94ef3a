"""Who is warned of a missing checkpoint folder, and what may be resumed where. No task runs."""

import pytest
from django.utils import timezone

from jobdeck.errors import InputError
from jobdeck.uploads.members import Member
from jobs import actions
from jobs.clusters import registry
from jobs.lifecycle import transitions
from jobs.models import Attempt, Job
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from portal.text import yaml
from quotas.departments import actions as quota_actions
from quotas.models import Cluster
from quotas.spec.departments import Role
from tests.helpers import (
    admit,
    api_of,
    browser_of,
    finish,
    job_file,
    job_manifest,
    pod_spec,
    post_json,
    submit,
    submit_objects,
    submit_request,
)

SAVES = "date >$JOBDECK_CHECKPOINT_DIR/now"


@pytest.fixture
def two_clusters(db):
    terms = {"backend": "kubernetes", "capacity": {"cpu": 1000}, "checkpoint_storage_class": "nfs"}
    return [Cluster.objects.create(name=name, **terms) for name in ("one", "two")]


def start(job):
    with transitions.locked(pk=admit(job).attempts.last().pk) as attempt:
        transitions.mark_first_pod(attempt, timezone.now())
    return job


def ended(job, outcome=Attempt.Outcome.CANCELLED):
    finish(start(job), outcome)
    return job


def resuming(job_id, user, text=None, **inputs):
    return submitting.submit(SubmitRequest(text or job_file(), Inputs(resume=job_id, **inputs)), actor=user)[0]


def cluster_of(job):
    return admit(job).attempts.values_list("cluster__name", flat=True).last()


@pytest.mark.parametrize(
    "keys",
    [
        {"entrypoint": SAVES},
        {"files": {"main.py": "os.environ['JOBDECK_CHECKPOINT_DIR']"}},
        {"env_vars": {"OUT": "${JOBDECK_CHECKPOINT_DIR}/run"}},
    ],
)
def test_a_job_that_names_the_folder_is_warned_where_there_is_none(cluster, developer, keys):
    [warning] = submit(developer, **keys).warnings
    assert "It uses JOBDECK_CHECKPOINT_DIR, which will not be set: queue research has no checkpoint volume" in warning
    preview = post_json(api_of(developer), "jobs/preview/", {"text": job_file(**keys)})
    assert preview.json()["warnings"] == [warning]
    assert submit(developer).warnings == []


@pytest.mark.parametrize("packed_for", [".", None])
@pytest.mark.parametrize(("name", "is_warned"), [("lib/train.py", True), ("README.md", False)])
def test_uploaded_scripts_count_too(cluster, developer, packed_for, name, is_warned):
    upload = store.save([Member.of(name, SAVES.encode())], "code", packed_for=packed_for, actor=developer)
    job = submit_request(developer, SubmitRequest(job_file(working_dir="."), upload=upload.pk))
    assert len(job.warnings) == is_warned


def test_the_warning_names_only_clusters_that_it_may_go_to_and_ends_with_its_cause(two_clusters, developer, operator):
    registry.change(two_clusters[1], {"checkpoint_storage_class": ""}, actor=operator)
    job = submit(developer, SAVES)
    assert "no checkpoint volume on two." in job.warnings[0]
    assert submit(developer, SAVES, cluster="one").warnings == []
    registry.change(two_clusters[1], {"checkpoint_storage_class": "nfs"}, actor=operator)
    assert actions.run_again(job, actor=developer)[0][0].warnings == []


def test_a_manifest_is_told_that_it_gets_no_folder(two_clusters, developer):
    [warning] = submit_objects(developer, job_manifest(pod_spec(SAVES))).warnings
    assert "a manifest's pods get no checkpoint folder" in warning


def test_a_job_resumes_on_the_cluster_and_in_the_queue_of_its_checkpoint(two_clusters, developer, operator):
    first = ended(submit(developer, cluster="two"))
    quota_actions.create_department("default", members={"developer": Role.MEMBER}, actor=operator)
    [job] = resuming(first.pk.upper(), developer)
    assert (job.queue.name, cluster_of(job)) == ("research", "two")
    finish(job)
    assert cluster_of(actions.run_again(job, actor=developer)[0][0]) == "one"


@pytest.mark.parametrize(("script", "place"), [(SAVES, None), ("true", "two")])
def test_an_evicted_job_waits_for_the_cluster_that_has_its_checkpoint(two_clusters, developer, operator, script, place):
    job = start(submit(developer, script, cpu="600m"))
    submit(developer, cpu="600m", cluster="one", priority=5)
    finish(job, Attempt.Outcome.EVICTED)
    assert cluster_of(job) == place
    registry.change(two_clusters[0], {"state": "drained"}, actor=operator)
    assert cluster_of(job) == "two"


def test_a_job_that_never_started_passes_its_checkpoint_on(two_clusters, developer):
    first = ended(submit(developer))
    [second] = resuming(first.pk, developer)
    actions.cancel(second, actor=developer)
    answer = post_json(api_of(developer), f"jobs/{second.pk}/resume/")
    assert api_of(developer).get(f"/api/v1/jobs/{answer.json()['jobs'][0]['id']}/").json()["resumes"] == first.pk
    assert api_of(developer).get(f"/api/v1/jobs/{first.pk}/").json()["resumes"] is None


def test_a_sweeps_jobs_and_their_retries_all_start_from_the_checkpoint(two_clusters, developer):
    first = ended(submit(developer))
    jobs = resuming(first.pk, developer, job_file("echo ${lr}"), sweep={"lr": "1, 2"})
    [retry], _ = actions.run_again(ended(jobs[0]), actor=developer)
    [resumed], _ = actions.run_again(ended(retry), resume=True, actor=developer)
    assert [each.spec.resume.job for each in (*jobs, retry, resumed)] == [first.pk] * 3 + [retry.pk]
    assert resumed.retry_of == retry


def test_a_double_click_resumes_once_and_is_not_mistaken_for_run_again(two_clusters, developer):
    first, browser = ended(submit(developer)), browser_of(developer)
    assert "Resume" in browser.get(first.get_absolute_url()).text
    pages = [
        browser.post(f"/jobs/{first.pk}/run-again/{query}", {"form_key": "k"}).url
        for query in ("?resume", "?resume", "")
    ]
    assert pages[0] == pages[1] != pages[2]
    assert [each.spec.resume is not None for each in Job.objects.order_by("created_at")] == [False, True, False]


def test_what_cannot_be_resumed_is_refused_with_the_reason(two_clusters, developer, outsider, research, operator):
    first, running, never = ended(submit(developer)), start(submit(developer)), submit(developer)
    actions.cancel(never, actor=developer)
    steps = yaml.dump_all([yaml.load(job_file(name="a")).data, yaml.load(job_file(name="b", after=["a"])).data])

    def refusal(job_id, text=None, user=developer, **inputs):
        with pytest.raises(InputError) as error:
            resuming(job_id, user, text, **inputs)
        return str(error.value)

    assert "There is no job" in refusal(first.pk, user=outsider)
    assert "There is no job" in refusal("a\0b")
    assert "has not ended" in refusal(running.pk)
    assert "never started" in refusal(never.pk)
    assert "is on cluster one, not two" in refusal(first.pk, cluster="two")
    assert "cannot resume" in refusal(first.pk, yaml.dump(job_manifest()))
    assert "Resume the step by itself" in refusal(first.pk, steps)
    quota_actions.create_department("other", members={"developer": Role.MEMBER}, actor=operator)
    assert "belongs to queue research" in refusal(first.pk, job_file(queue="other"))
    quota_actions.change_department(research, pod_profile={"namespace": "moved"}, actor=operator)
    assert "is in namespace default, and not in moved" in refusal(first.pk)
    registry.change(two_clusters[0], {"checkpoint_storage_class": ""}, actor=operator)
    assert "that the queue no longer has" in refusal(first.pk)


def test_a_job_that_had_no_folder_offers_no_resume(cluster, developer):
    job = ended(submit(developer))
    assert "Resume" not in browser_of(developer).get(job.get_absolute_url()).text
    assert "had no checkpoint folder" in post_json(api_of(developer), f"jobs/{job.pk}/resume/").text


def test_a_changed_job_is_told_of_the_env_file_that_it_lacks(two_clusters, developer):
    first = ended(submit_request(developer, SubmitRequest(job_file(), secret_env={"API_KEY": "hush-hush"})))
    assert "got API_KEY from an env file, and this one does not" in resuming(first.pk, developer)[0].warnings[0]
    assert actions.run_again(first, resume=True, actor=developer)[0][0].warnings == []


def test_the_link_to_change_and_resume_fills_in_the_form(two_clusters, developer):
    first, browser = ended(submit(developer, SAVES)), browser_of(developer)
    assert f"?clone={first.pk}&amp;resume" in browser.get(first.get_absolute_url()).text
    assert browser.get(f"/new/file/?clone={first.pk}&resume").context["form"]["resume"].value() == first.pk

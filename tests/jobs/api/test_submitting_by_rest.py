import pytest

from jobs.models import Job
from portal.core.models import AuditEntry
from quotas.departments import actions
from quotas.engine.tree import Quota
from quotas.models import Cluster
from tests.helpers import api_of, at_once, job_file, post_json, submit

KEY = {"Idempotency-Key": "once"}


def test_a_file_or_a_template_becomes_a_queued_job(developer):
    api = api_of(developer)
    from_file = post_json(api, "jobs/", {"text": job_file(pods=2, cpu="250m"), "name": "renamed"})
    from_template = post_json(api, "jobs/", {"template": "shell", "values": {"pods": 3}})

    assert (from_file.status_code, from_template.status_code) == (201, 201)
    job = from_file.json()["jobs"][0]
    assert (job["name"], job["state"], job["queue"], job["demand"]["cpu"]) == ("renamed", "queued", "research", 0.5)
    assert from_template.json()["jobs"][0]["demand"]["pods"] == 3
    assert AuditEntry.objects.get(action="job.submit", target_id=job["id"]).actor == developer


def test_a_repeated_key_gives_the_same_job_to_the_same_user(developer, outsider):
    first, second, others = (
        post_json(api_of(user), "jobs/", {"text": job_file()}, **KEY) for user in (developer, developer, outsider)
    )
    assert [response.status_code for response in (first, second, others)] == [201, 200, 201]
    assert first.json()["jobs"][0]["id"] == second.json()["jobs"][0]["id"] != others.json()["jobs"][0]["id"]
    assert post_json(api_of(developer), "jobs/", {"text": job_file("something else")}, **KEY).status_code == 409


def test_ten_posts_at_once_with_one_key_make_one_job(transactional_db, developer):
    api = api_of(developer)
    responses = at_once(10, lambda: post_json(api, "jobs/", {"text": job_file()}, **KEY))
    assert sorted(response.status_code for response in responses) == [200] * 9 + [201]
    assert {response.json()["jobs"][0]["id"] for response in responses} == {Job.objects.get().pk}


@pytest.mark.parametrize(
    ("body", "field", "line"),
    [
        ({"text": "entrypoint: x\nmax_retries: many"}, "max_retries", 2),
        ({"text": "entrypoint: x\nqueue: elsewhere"}, "queue", 2),
        ({"text": job_file(), "queue": "elsewhere"}, "queue", None),
        ({"text": "entrypoint: x\0"}, "text", None),
        ({"text": job_file(), "qeueu": "research"}, "qeueu", None),
        ({"template": "shell", "values": {"cpu": "lots"}}, "cpu", None),
        ({"template": "fortran"}, "template", None),
        ({"name": "neither"}, "", None),
        (["a list"], "", None),
    ],
)
def test_a_refusal_names_its_field_and_line(developer, outsider, body, field, line):
    response = post_json(api_of(developer), "jobs/", body)
    assert response.status_code == 400
    assert [(error["field"], error["line"]) for error in response.json()["errors"]] == [(field, line)]
    assert not Job.objects.exists()


def test_a_job_that_could_never_start_is_refused(developer, research, operator):
    Cluster.objects.create(name="test", backend="kubernetes")
    actions.change_department(research, quota=Quota(maximum={"gpu": 1}), actor=operator)
    detail = post_json(api_of(developer), "jobs/", {"text": job_file(gpu=2)}).json()["detail"]
    assert detail == "The job needs 2 GPUs, but queue research may use at most 1 GPU. It could never start."


def test_the_image_is_the_jobs_then_the_queues_then_the_templates(developer, research, operator):
    Cluster.objects.create(name="test", backend="kubernetes")
    api = api_of(developer)

    def image(**body):
        answer = post_json(api, "jobs/", body).json()
        return Job.objects.get(pk=answer["jobs"][0]["id"]).spec.image if "jobs" in answer else answer["detail"]

    assert "Name an image" in image(text="entrypoint: x")
    assert image(template="python") == "python:3.12-slim"
    actions.change_department(research, pod_profile={"default_image": "ours:1"}, actor=operator)
    assert image(template="python") == image(text="entrypoint: x") == "ours:1"
    assert image(text="entrypoint: x\nimage_uri: mine:2") == "mine:2"


def test_the_list_filters_sorts_and_pages(developer):
    jobs = [submit(developer, name=name) for name in ("beta", "alpha", "gamma")]
    api = api_of(developer)
    post_json(api, f"jobs/{jobs[0].pk}/cancel/")

    def names(**query):
        return [job["name"] for job in api.get("/api/v1/jobs/", query).json()["results"]]

    assert names() == ["gamma", "alpha", "beta"]
    assert names(sort="name", limit=2, offset=1) == ["beta", "gamma"]
    assert names(state="active") == ["gamma", "alpha"]
    Job.objects.filter(name="alpha").update(state="running")
    assert names(state="admitted") == ["alpha"]
    assert names(search="ALP") == names(search=jobs[1].pk) == ["alpha"]
    assert api.get("/api/v1/jobs/?state=asleep").status_code == 400

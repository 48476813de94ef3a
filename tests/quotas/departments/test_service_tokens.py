import pytest
from django.core.exceptions import PermissionDenied
from django.test import Client

from jobdeck.errors import InputError
from quotas.departments import actions, service_tokens
from quotas.models import Service
from quotas.spec.departments import Role
from tests.helpers import browser_of, job_file, post_json, submit


def client_with(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def test_a_service_token_reaches_its_queue_alone_until_it_is_revoked(research, outsider, operator):
    typed = {"name": "ci", "department": "research", "role": "member", "lifetime": "0"}
    client = client_with(browser_of(operator).post("/settings/services/", typed).context["secret"])
    theirs = submit(outsider)
    actions.change_department(theirs.queue, members={"service-ci": Role.OWNER}, actor=operator)

    [job] = post_json(client, "jobs/", {"text": job_file()}).json()["jobs"]
    assert (job["queue"], job["owner"]) == ("research", "service-ci")
    assert post_json(client, "jobs/", {"text": job_file(queue="elsewhere")}).status_code == 400
    assert [client.get(path).status_code for path in (f"/api/v1/jobs/{theirs.pk}/", "/metrics")] == [404, 403]
    service_tokens.revoke(Service.objects.get(), actor=operator)
    assert client.get("/api/v1/jobs/").status_code == 401


def test_only_a_token_that_watches_may_cover_a_whole_department(developer, research, operator):
    with pytest.raises(InputError, match="Only a queue"):
        service_tokens.create("wide", research.parent, Role.MEMBER, None, actor=operator)
    with pytest.raises(PermissionDenied):
        service_tokens.create("own", research, Role.MEMBER, None, actor=developer)
    client = client_with(service_tokens.create("wide", research.parent, Role.VIEWER, None, actor=operator))
    assert client.get("/metrics").status_code == 200
    assert post_json(client, f"jobs/{submit(developer).pk}/cancel/").status_code == 403


def test_a_revoked_name_gets_a_new_secret_and_the_old_one_stays_dead(research, outsider, operator):
    old = client_with(service_tokens.create("ci", research, Role.MEMBER, None, actor=operator))
    with pytest.raises(InputError, match="in use"):
        service_tokens.create("ci", research, Role.MEMBER, None, actor=operator)
    service_tokens.revoke(Service.objects.get(), actor=operator)
    with pytest.raises(InputError, match="another department's"):
        service_tokens.create("ci", submit(outsider).queue, Role.MEMBER, None, actor=operator)
    new = client_with(service_tokens.create("ci", research, Role.VIEWER, None, actor=operator))
    assert [each.get("/api/v1/jobs/").status_code for each in (old, new)] == [401, 200]

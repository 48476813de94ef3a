import pytest

from jobs.models import Job
from portal.core.models import User
from quotas.departments import actions
from quotas.spec.departments import Role
from tests.helpers import api_of, browser_of, post_json, submit

GREET = "title: Greet\nparameters:\n  who: {default: world}\nkind: batch\nentrypoint: echo hello ${who}\n"


@pytest.fixture
def owner(research, developer, operator):
    user = User.objects.create_user("owner")
    actions.change_department(research, members={"developer": Role.MEMBER, user.username: Role.OWNER}, actor=operator)
    return user


def save(user, text=GREET, route="templates/", **fields):
    return post_json(api_of(user), route, {"name": "greet", "text": text} | fields)


def run(user, **body):
    answer = post_json(api_of(user), "jobs/", body).json()
    return Job.objects.get(pk=answer["jobs"][0]["id"]) if "jobs" in answer else answer["detail"]


def test_owners_write_members_use_and_outsiders_see_only_what_is_shared(owner, developer, outsider):
    assert [save(user).status_code for user in (developer, outsider, owner)] == [403, 403, 201]
    assert run(developer, template="greet", values={"who": "a b"}).spec.entrypoint == "echo hello 'a b'"
    assert run(developer, template="greet").name == "greet"
    assert "There is no template" in run(outsider, template="greet")
    assert browser_of(outsider).get("/new/template/greet/").status_code == 404

    save(owner, is_public=True)
    assert run(outsider, template="greet").template_version == 1
    assert "Greet" in browser_of(outsider).get("/new/").text
    assert api_of(outsider).delete("/api/v1/templates/greet/").status_code == 403


def test_a_name_cannot_be_taken_over(owner, operator):
    save(operator)
    assert [save(owner, name=name).json()["errors"][0]["field"] for name in ("greet", "shell", "Two Words")] == [
        "name"
    ] * 3


def test_a_job_keeps_the_version_and_values_it_used(owner):
    save(owner)
    job = run(owner, template="greet", values={"who": "you"})
    assert save(owner, GREET.replace("hello", "goodbye").replace("world", "all")).json()["version"] == 2
    assert run(owner, template="greet").spec.entrypoint == "echo goodbye all"
    assert run(owner, template="greet:1").spec.entrypoint == "echo hello world"

    assert api_of(owner).delete("/api/v1/templates/greet/").status_code == 204
    assert "There is no template" in run(owner, template="greet")
    form = browser_of(owner).get(f"/new/template/greet/?clone={job.pk}").context["form"]
    assert (form.entry.version, form.entry.text, form["p-who"].value()) == (1, GREET, "you")


def test_a_stored_compute_config_is_referred_to_by_name(owner, outsider):
    for count in (2, 3):
        config = f"cloud: {{{{env['CLOUD']}}}}\nworker_nodes: [{{instance_type: m5.large, max_nodes: {count}}}]"
        assert save(owner, config, "compute-configs/", name="small").status_code == 201
    assert [
        run(owner, text=f"entrypoint: x\ncompute_config: {name}").spec.pod_count for name in ("small", "small:1")
    ] == [4, 3]
    assert "line 2: compute_config: No compute config “small”" in run(
        outsider, text="entrypoint: x\ncompute_config: small"
    )


def test_any_job_can_be_saved_as_a_template(owner):
    job, browser = submit(owner, "echo once", name="My Job", pods=2), browser_of(owner)
    form = browser.get(f"/settings/templates/new/?job={job.pk}").context["form"]
    saved = browser.post(
        "/settings/templates/new/", {name: form[name].value() for name in ("name", "text", "department")}
    )
    assert saved.url == "/new/template/my-job/"
    assert run(owner, template="my-job").spec == job.spec


def test_the_jobs_of_one_file_are_submitted_all_or_none(developer):
    assert "line 4" in run(developer, text="entrypoint: a\n---\nentrypoint: b\nvolumes: [absent]")
    assert not Job.objects.exists()
    body = {"text": "entrypoint: a\n---\nentrypoint: b"}
    first, again = (
        post_json(api_of(developer), "jobs/", body, **{"Idempotency-Key": "k"}).json()["jobs"] for _ in range(2)
    )
    assert [job["id"] for job in first] == [job["id"] for job in again]
    assert Job.objects.count() == 2


def test_the_form_offers_to_fix_the_sizes_of_a_menu(developer):
    groups = "".join(f"\n  - {{name: {name}, min_nodes: 0, max_nodes: 9}}" for name in ("cpu", "gpu"))
    form, browser = (
        {"text": f"entrypoint: x\ncompute_config:\n  worker_nodes:{groups}", "form_key": "k"},
        browser_of(developer),
    )
    assert 'name="workers-gpu"' in browser.post("/new/file/", form, headers={"HX-Request": "true"}).text
    assert browser.post("/new/file/", form | {"text": "kind: batch\n" + form["text"]}).status_code == 400
    browser.post("/new/file/", form | {"form_key": "blank"})
    assert Job.objects.get().spec.autoscales
    browser.post("/new/file/", form | {"workers-cpu": "", "workers-gpu": "2"})
    assert [(group.name, group.count) for group in Job.objects.latest("created_at").spec.groups] == [
        ("head", 1),
        ("gpu", 2),
    ]

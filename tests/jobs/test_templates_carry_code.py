import pytest

from jobdeck.errors import InputError
from jobs import library, tasks
from jobs.library import TemplateCode
from jobs.models import LibraryItem, Schedule, Upload
from jobs.uploads import store
from tests.helpers import admit, api_of, browser_of, finish, job_file, post_json
from tests.jobs.schedules.conftest import later
from tests.jobs.uploads.helpers import as_a_pod_gets, members_of
from tests.pages import OpenForm

pytestmark = pytest.mark.usefixtures("cluster")

FILES = {"a/run.sh": b"first", "b/run.sh": b"other"}
TEXT = "title: Tool\nparameters: {part: {default: a}}\n" + job_file("sh run.sh", working_dir="${part}")


@pytest.fixture
def save(lead, research):
    def save(files=FILES, text=TEXT):
        code = TemplateCode(store.save(members_of(files), "project", actor=lead).pk) if files else TemplateCode()
        return library.save("tool", text, department=research, is_public=False, code=code, actor=lead)

    return save


def run(user, **body):
    answer = post_json(api_of(user), "jobs/", {"template": "tool"} | body)
    assert answer.status_code == 201, answer.json()
    return user.jobs.get(pk=answer.json()["jobs"][0]["id"])


def code_of(job):
    return as_a_pod_gets(job.spec.code.upload)["run.sh"]


def newest(user):
    return user.jobs.latest("created_at")


def test_a_colleague_runs_it_and_that_takes_nothing_from_the_template(save, developer):
    save()
    assert [code_of(run(developer, values={"part": part})) for part in "ab"] == [b"first", b"other"]
    assert post_json(api_of(developer), "jobs/needs/", {"template": "tool"}).json()["has_code"]

    form = OpenForm(browser_of(developer), "/new/template/tool/", "p-part")
    assert "a/run.sh" in form.page and form.save() and code_of(newest(developer)) == b"first"


def test_an_upload_of_ones_own_takes_its_place(save, developer):
    save()
    own = store.save(members_of({"a/run.sh": b"own"}), "own", actor=developer)
    assert code_of(run(developer, upload=own.pk)) == b"own"


def test_the_steps_of_a_pipeline_and_the_jobs_of_a_sweep_get_their_parts(save, developer):
    save(text=job_file(name="one", working_dir="a") + "---\n" + job_file(name="two", working_dir="b", after=["one"]))
    run(developer)
    save()
    run(developer, sweep={"part": "a,b"})
    assert [code_of(job) for job in developer.jobs.order_by("created_at")] == [b"first", b"other"] * 2


def test_only_those_who_see_the_template_read_its_code(save, lead, developer, outsider):
    item, _ = save()
    upload = item.versions.get().upload_id
    assert api_of(developer).get("/api/v1/templates/tool/").json()["code"]["files"] == list(FILES)
    assert post_json(api_of(outsider), "jobs/", {"text": job_file(), "upload": upload}).status_code == 400

    library.archive(item, actor=lead)
    with pytest.raises(InputError):
        store.find(upload, developer)


def test_an_author_cannot_share_an_upload_that_they_may_not_read(lead, research, outsider):
    theirs = store.save(members_of(FILES), "private", actor=outsider)
    assert post_json(api_of(lead), "templates/", {"name": "tool", "text": TEXT, "upload": theirs.pk}).status_code == 400
    page = OpenForm(browser_of(lead), "/settings/templates/new/", "text").send({"upload": theirs.pk})
    assert "a/run.sh" not in page.text and not LibraryItem.objects.exists()


def test_code_stays_through_edits_until_it_is_replaced_or_removed(save, lead, developer):
    save()
    api = api_of(lead)
    assert post_json(api, "templates/", {"name": "tool", "text": TEXT + "priority: 1\n"}).json()["carries_code"]
    assert OpenForm(browser_of(lead), "/settings/templates/tool/edit/", "text").save({"text": TEXT})
    assert code_of(run(developer)) == b"first"

    assert save({"a/run.sh": b"second"})[0].latest == 4
    assert (code_of(run(developer)), code_of(run(developer, template="tool:1"))) == (b"second", b"first")

    removed = post_json(api, "templates/", {"name": "tool", "text": TEXT, "upload": ""}).json()
    assert not removed["carries_code"] and "carries no code" in removed["warnings"][0]
    assert "on your machine" in post_json(api_of(developer), "jobs/", {"template": "tool"}).json()["detail"]


def test_a_repeated_submit_is_the_same_although_the_code_was_replaced_meanwhile(save, developer):
    api, ids = api_of(developer), []
    for content in (b"first", b"second"):
        save({"a/run.sh": content})
        ids += [post_json(api, "jobs/", {"template": "tool"}, **{"Idempotency-Key": "k"}).json()["jobs"][0]["id"]]
    assert ids[0] == ids[1]


def test_the_code_and_a_clone_outlast_the_jobs_own_part(clock, save, developer):
    save()
    finish(job := admit(run(developer)))
    save({"a/run.sh": b"second"})
    clock.advance(days=400)
    tasks.tidy()
    assert Upload.objects.get(pk=job.upload_id).is_expired
    assert "Clone it" in post_json(api_of(developer), f"jobs/{job.pk}/run-again/").json()["detail"]

    assert OpenForm(browser_of(developer), f"/new/template/tool/?clone={job.pk}", "p-part").save()
    assert (code_of(newest(developer)), code_of(run(developer))) == (b"first", b"second")


def test_a_schedule_keeps_its_versions_code_and_moves_with_the_version(clock, save, developer):
    save()
    assert OpenForm(browser_of(developer), "/schedules/new/?template=tool", "p-part").save(
        {"cron_expression": "@daily"}
    )
    save({"a/run.sh": b"second"})
    later(clock, days=1)
    first = newest(developer)
    assert code_of(first) == b"first"

    finish(admit(first))
    assert OpenForm(browser_of(developer), f"/schedules/{Schedule.objects.get().pk}/edit/?version=2", "p-part").save()
    later(clock, days=1)
    assert code_of(newest(developer)) == b"second"


def test_earlier_code_can_be_deleted_unless_a_schedule_runs_it(clock, save, lead, developer):
    mistake = save({"a/run.sh": b"a password"})[0].versions.get().upload_id
    save()
    post_json(api_of(developer), "schedules/", {"cron_expression": "@daily", "job": {"template": "tool"}})
    save({"a/run.sh": b"third"})
    assert post_json(api_of(lead), "templates/tool/delete-earlier-code/").json() == {"deleted": [1], "kept": [2]}
    assert post_json(api_of(developer), "jobs/needs/", {"template": "tool:1"}).status_code == 400

    later(clock, days=2)
    tasks.tidy()
    assert not Upload.objects.filter(pk=mistake).exists() and code_of(newest(developer)) == b"first"


def test_saving_a_job_as_a_template_brings_its_code(lead, developer):
    upload = store.save(members_of({"run.sh": b"from the job"}), "project", actor=lead)
    job = post_json(api_of(lead), "jobs/", {"text": job_file(working_dir="."), "upload": upload.pk}).json()["jobs"][0]
    assert OpenForm(browser_of(lead), f"/settings/templates/new/?job={job['id']}", "text").save({"name": "tool"})
    assert code_of(run(developer)) == b"from the job"


def test_a_compute_config_carries_none(save):
    with pytest.raises(InputError, match="cannot carry code"):
        save(text="worker_nodes: [{max_nodes: 1}]")

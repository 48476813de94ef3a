import pytest

from jobs.clusters import registry
from jobs.models import Attempt
from jobs.ops import bootstrap, setup
from portal.core.models import User
from quotas.departments import actions
from quotas.models import Cluster
from quotas.spec.departments import Role
from tests.helpers import admit, browser_of, finish, submit


@pytest.fixture
def admin(db, settings):
    settings.DATA_DIR.mkdir()
    bootstrap.ensure_first_operator()
    return User.objects.get()


def next_step(user):
    return (found := setup.unfinished(user)) and found.next_step.name


def test_each_step_is_done_once_its_thing_exists_and_they_never_come_back(admin):
    local = Cluster.objects.create(name="local", backend="local")
    finish(admit(submit(admin)))
    cluster = Cluster.objects.create(name="east", backend="kubernetes", state="drained")
    assert "Cluster east takes no jobs yet" in browser_of(admin).get("/").text
    registry.change(cluster, {"state": "open"}, actor=admin)
    assert "jobs still go to the portal's own machine first" in browser_of(admin).get("/").text
    registry.change(local, {"state": "drained"}, actor=admin)
    assert next_step(admin) == "departments"
    team = actions.create_department("team", members={"admin": Role.OWNER}, actor=admin)
    lead = User.objects.create_user("lead")
    assert next_step(admin) == "people"
    actions.change_department(team, members={"lead": Role.OWNER}, actor=admin)
    assert "Set up Jobdeck" not in browser_of(lead).get("/").text
    finish(admit(submit(lead)), Attempt.Outcome.CANCELLED)
    assert next_step(admin) == "job"
    assert "Next step: run a first job" in browser_of(admin).get("/clusters/east/").text
    finish(admit(submit(lead)))
    assert "Set up Jobdeck" not in browser_of(admin).get("/").text
    actions.archive_department(team, actor=admin)
    assert next_step(admin) is None


def test_steps_can_be_skipped(admin):
    browser = browser_of(admin)
    browser.post("/setup/skip/", {"steps": "cluster people"})
    assert next_step(admin) == "departments"
    assert "The steps are: cluster" in browser.post("/setup/skip/", {"steps": "job other"}, follow=True).text
    assert "Set up Jobdeck" in browser.post("/setup/skip/", {"steps": "departments"}, follow=True).text
    assert "Set up Jobdeck" not in browser.post("/setup/skip/", {"steps": "job"}, follow=True).text

"""Each form is sent once, with mistakes that different checks find."""

import re

import pytest
from django.contrib.auth.models import Group

from jobs import library
from jobs.workspaces import actions as workspaces
from portal.core.models import AuditEntry
from quotas.departments import actions
from tests.helpers import browser_of, job_file
from tests.jobs.schedules.conftest import make as make_schedule
from tests.pages import OpenForm

NO_VOLUME = job_file(volumes=["absent"])
# The page, and what is typed into it. Every one of those fields is wrong.
CASES = {
    "department": (
        "/settings/departments/new/",
        {
            "name": "",
            "budget": "x",
            "labels": "a b=c",
            "clusters": "absent",
            "priority_factor": "0",
            "namespace": "used",
        },
    ),
    "department that exists": ("/settings/departments/new/", {"name": "research", "clusters": "absent"}),
    "cluster": (
        "/clusters/test/settings/",
        {"build_cpu": "x", "oversell": "0", "default_namespace": "No", "prometheus_url": "no", "shape": "rayjob"},
    ),
    "new cluster": ("/clusters/new/", {"name": "test", "kubeconfig": "relative"}),
    "machines": ("/clusters/test/machines/", {"daemon_cpu": "x", "price_ratio": "0", "source": "own"}),
    "billing": ("/settings/billing/", {"currency": "euros", "exchange_rate": "x", "time_zone": "Nowhere"}),
    "group": ("/settings/groups/", {"name": "staff", "members": "nobody"}),
    "service token": ("/settings/services/", {"name": "two words", "department": "root"}),
    "template": ("/settings/templates/new/", {"name": "stored", "text": "entrypoint: ["}),
    "workspace": ("/workspaces/new/", {"name": "dev", "gpus": "-1", "cpu": "x", "job_keys": "nothing: 1"}),
    "job file": ("/new/file/", {"priority": "x", "text": NO_VOLUME}),
    "job from a template": ("/new/template/shell/", {"p-cpu": "x", "p-secrets": "A=absent"}),
    "schedule": (
        "/schedules/new/",
        {"priority": "x", "cron_expression": "x", "timezone": "Nowhere", "schedule_name": "nightly", "text": NO_VOLUME},
    ),
}


@pytest.fixture
def browser(cluster, research, operator):
    cluster.serves = []
    cluster.save()
    actions.change_department(research, pod_profile={"namespace": "used", "default_image": "busybox"}, actor=operator)
    library.save("stored", job_file(), department=research, is_public=False, actor=operator)
    workspaces.create("dev", {}, actor=operator)
    make_schedule(operator, name="nightly")
    Group.objects.create(name="staff")
    return browser_of(operator)


@pytest.mark.parametrize("case", CASES)
def test_one_try_shows_every_mistake_and_changes_nothing(browser, case):
    path, typed = CASES[case]
    entries = AuditEntry.objects.count()
    context = OpenForm(browser, path, next(iter(typed))).send(typed).context
    form = context["policy" if case == "machines" else "form"]
    assert {*form.errors, *["text"] * bool(getattr(form, "text_problems", []))} == typed.keys()
    assert all(len(set(errors)) == len(errors) for errors in form.errors.values())
    assert AuditEntry.objects.count() == entries


def test_a_departments_limits_and_members_are_checked_together(browser):
    typed = {"name": "new", "|minimum|cpu": "2", "|maximum|cpu": "1", "|maximum|gpu": "x", "member": "nobody"}
    form = OpenForm(browser, "/settings/departments/new/", "name").send(typed).context["form"]
    assert (form.quota_errors.keys(), len(form.member_errors)) == ({("minimum", "cpu"), ("maximum", "gpu")}, 1)


def test_the_tree_editor_checks_its_rules_although_an_amount_cannot_be_read(browser):
    typed = {"research|maximum|memory": "lots", "research|minimum|cpu": "2", "research|maximum|cpu": "1"}
    editor = browser.post("/settings/departments/", typed).context["editor"]
    assert (editor.errors.keys(), len(editor.problems)) == ({"research|maximum|memory", "research|minimum|cpu"}, 2)


def advanced(page):
    """Whether it is open, and the settings that it says are set."""
    found = re.search(r'(?s)<details class="advanced" (open)?>(.*?)</summary>', page)
    return bool(found[1]), "".join(re.findall(r"Set: (.*?)<", found[2]))


@pytest.mark.parametrize(
    ("path", "name", "wrong", "right", "label"),
    [
        ("/settings/departments/research/edit/", "|lending_limit|cpu", "x", "0", "Lending limits"),
        ("/settings/departments/research/edit/", "reserve_after_s", "x", "1h", "Reserve after"),
        (
            "/settings/departments/research/edit/",
            "default_image_prefixes",
            "-",
            "a.org",
            "Owners choose its image from",
        ),
        ("/clusters/test/settings/", "prometheus_url", "x", "http://127.0.0.1:9", "Prometheus"),
        ("/settings/departments/", "half_life", "x", "2h", "Half-life of fair share"),
    ],
)
def test_advanced_opens_for_an_error_and_names_what_is_set(browser, path, name, wrong, right, label):
    form = OpenForm(browser, path, name, "/settings/departments/half-life/" if name == "half_life" else None)
    assert advanced(form.page) == (False, "")
    assert not form.save({name: wrong}) and advanced(form.page)[0]
    assert form.save({name: right}) and advanced(browser.get(path).text) == (False, label)

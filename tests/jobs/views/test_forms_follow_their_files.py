import re

import pytest

from jobs import actions, library
from jobs.models import Job, LibraryVersion
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.text import yaml
from quotas.departments.actions import create_department
from tests.helpers import browser_of, job_file, job_manifest, submit_request
from tests.pages import OpenForm

OWN = "/new/template/own/"


@pytest.fixture(autouse=True)
def second_queue(developer, operator, cluster):
    create_department("second", members={"developer": "member"}, actor=operator)


def store(operator, text):
    library.save("own", f"title: Own\n{text}", department=None, is_public=True, actor=operator)


def form_at(user, path):
    return OpenForm(browser_of(user), path, "form_key")


def submitted(form, typed=None):
    assert form.save(typed), form.page
    return Job.objects.latest("created_at")


def test_a_templates_own_name_and_queue_hold_unless_others_are_chosen(operator, developer):
    store(operator, "parameters: {day: {default: monday}}\n" + job_file(name="report-${day}", queue="second"))
    job = submitted(form_at(developer, OWN))
    assert (job.name, job.queue.name) == ("report-monday", "second")
    job = submitted(form_at(developer, OWN), {"name": "mine", "queue": "research"})
    assert (job.name, job.queue.name) == ("mine", "research")


def test_a_manifests_own_name_and_queue_hold(operator, developer):
    manifest = job_manifest(name="nightly")
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "second"}
    store(operator, yaml.dump(manifest))
    job = submitted(form_at(developer, OWN))
    assert (job.name, job.queue.name) == ("nightly", "second")


def test_a_template_without_a_name_is_named_after_itself(operator, developer):
    store(operator, "kind: batch\nimage_uri: busybox\nentrypoint: 'true'\n")
    assert submitted(form_at(developer, OWN)).name == "own"


@pytest.mark.parametrize("template", ["", "shell", "own"])
def test_a_clone_has_its_originals_priority(operator, developer, template):
    store(operator, job_file())
    entry = library.find(library.Kind.TEMPLATE, template, developer)
    order = SubmitRequest(
        entry.text if entry else job_file(), Inputs(priority=7, job_set="nightly"), "second", "", template
    )
    job = submit_request(developer, order)
    path = f"/new/{f'template/{template}' if template else 'file'}/?clone={job.pk}"
    clone = submitted(form_at(developer, path))
    assert (clone.priority, clone.job_set, clone.queue) == (7, job.job_set, job.queue)
    assert clone != job

    actions.reprioritise_set(job.job_set, -3, actor=developer)
    assert submitted(form_at(developer, path)).priority == -3


def test_a_clone_does_not_join_a_sweep(developer):
    jobs, _ = submitting.submit(
        SubmitRequest(job_file("echo ${n}"), Inputs(sweep={"n": "1..2"}), "second"), actor=developer
    )
    clone = submitted(form_at(developer, f"/new/file/?clone={jobs[1].pk}"))
    assert (clone.job_set, clone.spec.entrypoint) == (None, "echo 2")


def test_an_edit_of_a_cloned_file_takes_effect(developer):
    job = submit_request(developer, SubmitRequest(job_file(queue="second", priority=1, job_set="a")))
    edited = job_file(queue="research", priority=2, job_set="b")
    clone = submitted(form_at(developer, f"/new/file/?clone={job.pk}"), {"text": edited})
    assert (clone.queue.name, clone.priority, clone.job_set.name) == ("research", 2, "b")


@pytest.mark.parametrize(("typed", "error"), [("two", "whole number"), ("-1", "")])
def test_a_wrong_number_of_workers_gets_its_own_error(developer, typed, error):
    preview = form_at(developer, "/new/template/ray/").preview({"p-workers": typed})
    assert re.search(f"<li>Workers: .*{error}", preview)
    assert "Say how many" not in preview


def test_a_wrong_count_in_the_menu_can_still_be_corrected(developer):
    groups = [{"name": name, "min_nodes": 0, "max_nodes": 3} for name in ("small", "large")]
    form = form_at(developer, "/new/file/")
    assert "Say how many" in form.preview({"text": job_file(queue="second", compute_config={"worker_nodes": groups})})
    assert re.search('<input id="menu-1"[^>]* value="1x"', form.preview({"workers-small": "1x"}))


def test_a_templates_form_cites_no_line(operator, developer):
    store(operator, job_file(queue="elsewhere"))
    form = form_at(developer, OWN)
    preview = form.preview()
    assert not form.save()
    for page in (preview, form.page):
        assert "no queue named “elsewhere”" in page
        assert not re.search(r"[Ll]ine \d", page)


def test_a_template_that_no_longer_reads_breaks_no_page(operator, developer):
    store(operator, job_file())
    LibraryVersion.objects.update(text="title: Own\nparameters: {n: {type: nonsense}}")
    assert "until its author corrects it" in browser_of(developer).get(OWN, follow=True).text


def test_a_parameter_counts_where_its_condition_is_swept(operator, developer):
    parameters = "parameters: {lora: {type: boolean}, rank: {type: integer, default: 2, when: {lora: true}}}\n"
    store(operator, parameters + job_file("run ${lora} ${rank}"))
    submitted(form_at(developer, OWN), {"p-rank": "16", "sweep": "lora=false,true"})
    assert {job.spec.entrypoint for job in Job.objects.all()} == {"run false ''", "run true 16"}


def test_a_clone_keeps_a_value_of_several_lines(developer):
    job = submit_request(
        developer, SubmitRequest(job_file("echo ${a} ${b}", queue="second"), Inputs(values={"a": "x\ny", "b": "z"}))
    )
    clone = submitted(form_at(developer, f"/new/file/?clone={job.pk}"))
    assert (clone != job, clone.values, clone.spec.entrypoint) == (True, job.values, job.spec.entrypoint)


def test_a_clone_of_a_larger_run_says_that_it_has_the_files_size(developer):
    job = submit_request(developer, SubmitRequest(job_file(queue="second")))
    [larger], _ = actions.run_again(job, larger="main", actor=developer)
    pages = [browser_of(developer).get(f"/new/file/?clone={each.pk}").text for each in (job, larger)]
    assert ["The clone will differ" in page for page in pages] == [False, True]


@pytest.mark.parametrize(("least", "start"), [("0", "Up to "), ("2", "")])
def test_the_total_of_a_sweep_that_autoscales_is_an_upper_bound(developer, least, start):
    typed = {"p-least_workers": least, "p-workers": "2", "sweep": "priority=1..3"}
    preview = form_at(developer, "/new/template/ray-cpu/").preview(typed)
    assert f"<div>{start}3 CPU · 15 GiB · 9 pods in all" in preview

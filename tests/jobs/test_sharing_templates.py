import pytest
from django.urls import reverse

from jobdeck.errors import InputError
from jobs import library
from jobs.models import LibraryItem
from jobs.spec import placeholders, templates
from quotas.departments import actions
from tests.helpers import api_of, browser_of, post_json
from tests.pages import OpenForm

CONFIG = "worker_nodes: [{required_resources: {CPU: 1, memory: 1Gi}}]\n"
JOB = "title: Train\nkind: batch\nentrypoint: 'true'\n"


@pytest.mark.parametrize(("box", "status"), [([], 404), ("on", 200)])
def test_an_operators_template_is_shared_only_when_the_box_says_so(operator, developer, box, status):
    assert OpenForm(browser_of(operator), reverse("library-new"), "text").save({"is_public": box})
    assert browser_of(developer).get("/new/template/my-template/").status_code == status


@pytest.mark.parametrize(("given", "status"), [({}, 200), ({"is_public": False}, 404)])
def test_by_rest_it_is_shared_unless_the_operator_says_otherwise(operator, developer, given, status):
    for body in (given, {}):  # a later version changes nothing
        post_json(api_of(operator), "templates/", {"name": "train", "text": JOB} | body)
        assert api_of(developer).get("/api/v1/templates/train/").status_code == status


@pytest.mark.parametrize(
    "naming",
    [
        "compute_config: big",
        "compute_config: big:1",
        "compute_configs: {test: big}",
        "compute_config: ${size}\nparameters: {size: {type: choice, choices: [small, big], default: small}}",
    ],
)
def test_a_template_reaches_no_further_than_its_compute_config(operator, research, naming):
    team = actions.create_department("team", parent="research", actor=operator)
    other = actions.create_department("other", actor=operator)
    library.save("big", CONFIG, department=research, is_public=False, actor=operator)

    for department, is_public in [(research, True), (other, False)]:
        with pytest.raises(InputError, match="its compute config big is for research"):
            library.save("train", JOB + naming, department=department, is_public=is_public, actor=operator)
    assert not LibraryItem.objects.filter(name="train").exists()
    library.save("train", JOB + naming, department=team, is_public=False, actor=operator)


def test_taking_a_compute_config_back_says_what_it_strands(operator, research):
    library.save("big", CONFIG, department=research, is_public=True, actor=operator)
    library.save("train", JOB + "compute_config: big", department=research, is_public=True, actor=operator)
    _, warnings = library.save("big", CONFIG, department=research, is_public=False, actor=operator)
    assert "named by 1 template" in str(warnings[-1])


def test_lists_read_no_stored_template_more_than_once(operator, developer, monkeypatch):
    for number in range(5):
        text = f"{JOB}description: Number {number}\n"
        library.save(f"t{number}", text, department=None, is_public=True, actor=operator)
    LibraryItem.objects.filter(name="t0").update(summary=None)  # as an earlier release left it
    read, load_all = [], placeholders.load_all
    monkeypatch.setattr(placeholders, "load_all", lambda text: read.append(text) or load_all(text))

    def stored_ones_read_by(client, path):
        read.clear()
        templates.read_template.cache_clear()  # as in another process, or with more templates than it holds
        library.summarise.cache_clear()
        page = client.get(path).text
        assert all(f"Number {number}" in page for number in range(5))
        return len({text for text in read if JOB in text})

    assert stored_ones_read_by(browser_of(developer), "/new/") == 1
    assert stored_ones_read_by(browser_of(developer), "/new/") == 0
    assert stored_ones_read_by(api_of(developer), "/api/v1/templates/") == 0


def test_a_stored_template_keeps_a_name_that_a_later_release_gives_to_a_built_in_one(operator, developer):
    shared = {"department": None, "is_public": True, "actor": operator}
    with pytest.raises(InputError, match="is taken"):
        library.save("jax", JOB, **shared)
    library.save("train", JOB, **shared)
    LibraryItem.objects.update(name="jax")
    library.save("jax", JOB + "priority: 1\n", **shared)
    assert library.find(library.Kind.TEMPLATE, "jax", developer).version == 2
    assert [each.version for each in library.entries(library.Kind.TEMPLATE, developer) if each.name == "jax"] == [2]

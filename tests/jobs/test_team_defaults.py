import pytest
from django.http import QueryDict

from jobdeck.errors import InputError
from jobs import actions, library, team_defaults
from jobs.clusters.connections import launch_spec_of
from jobs.forms.team_defaults import TeamDefaultsForm
from jobs.kinds import rendering
from jobs.models import LibraryItem
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest, from_template
from jobs.workspaces import actions as workspaces
from portal.core.models import AuditEntry
from quotas.departments import actions as departments
from quotas.models import Department
from tests.helpers import admit, api_of, browser_of, job_manifest, post_json, submit_objects, submit_request
from tests.pages import OpenForm

pytestmark = pytest.mark.usefixtures("cluster")

BARE = "kind: batch\nentrypoint: 'true'\n"
TWO_PODS = "worker_nodes: [{name: pair, required_resources: {CPU: 2, memory: 3Gi}, max_nodes: 2}]"
FOR_RAY = "head_node: {required_resources: {CPU: 2, memory: 8Gi}}\n" + TWO_PODS
DEFAULTS = "/api/v1/queues/research/defaults/"


@pytest.fixture
def team(lead, research):
    def change(**given):
        team_defaults.change(research, given, actor=lead)

    for name, text in {"pair": TWO_PODS, "for-ray": FOR_RAY}.items():
        library.save(name, text, department=research, is_public=False, actor=lead)
    change(image="team:1", env={"TEAM": "ranking", "MODE": "team"}, compute_config="pair")
    return change


def run(user, text=BARE, **inputs):
    return submit_request(user, SubmitRequest(text, Inputs(**inputs)))


def pod_env(job):
    objects = rendering.render(launch_spec_of(admit(job).attempts.get()))
    container = next(each for each in objects if each["kind"] == "Job")["spec"]["template"]["spec"]["containers"][0]
    return {each["name"]: each.get("value") for each in container["env"]}


def sizes(job):
    return [(group.name, group.count, group.pod.cpu) for group in job.spec.groups]


def test_a_job_that_says_nothing_gets_all_three_and_shows_them(team, developer):
    job = run(developer)
    assert (job.spec.image, sizes(job), pod_env(job)["TEAM"]) == ("team:1", [("pair", 2, 2000)], "ranking")

    words = ["Image: team:1", "Variables: MODE, TEAM", "Compute config: pair:1"]
    api, browser = api_of(developer), browser_of(developer)
    assert post_json(api, "jobs/preview/", {"text": BARE}).json()["defaults"]["in_words"] == words
    assert api.get(f"/api/v1/jobs/{job.pk}/").json()["defaults"]["in_words"] == words
    preview = OpenForm(browser, "/new/file/", "text").preview({"text": BARE})
    assert all(each in page for each in words for page in (preview, browser.get(job.get_absolute_url()).text))


def test_what_a_job_says_wins(team, developer):
    job = run(
        developer, BARE + "image_uri: own:1\nenv_vars: {MODE: own}\ncompute_config: {worker_nodes: [{name: own}]}"
    )
    assert (job.spec.image, sizes(job), pod_env(job)["MODE"]) == ("own:1", [("own", 1, 1000)], "own")
    assert job.spec.defaults.in_words == ["Variables: TEAM"]


def test_the_teams_image_comes_before_the_profiles_and_the_templates(team, developer, research, operator):
    def image_of(template):
        return submit_request(developer, from_template(template, SubmitRequest(""), actor=developer)).spec.image

    departments.change_department(research, pod_profile={"default_image": "operators:1"}, actor=operator)
    assert (image_of("shell"), image_of("ray")) == ("team:1", "team:1")
    team(ray_image="team-ray:1")
    assert (image_of("shell"), image_of("ray")) == ("team:1", "team-ray:1")
    team(image="")
    assert (image_of("shell"), image_of("ray")) == ("operators:1", "team-ray:1")


def test_an_operators_variable_wins_even_when_it_comes_later(team, developer, research, operator):
    job = run(developer)
    departments.change_department(research, pod_profile={"env": {"mode": "operators"}}, actor=operator)
    env = pod_env(job)
    assert (env["mode"], "MODE" in env) == ("operators", False)
    with pytest.raises(InputError, match="An operator has set MODE"):
        team(env={"MODE": "again"})


def test_inner_departments_and_personal_queues_inherit(team, lead, developer, research, operator):
    inner = departments.create_department("inner", parent="research", gives_personal_queues=True, actor=operator)
    team_defaults.change(inner, {"env": {"MODE": "inner"}}, actor=lead)
    job = run(developer)
    assert (job.queue.name, job.spec.image, sizes(job)[0][0]) == ("inner-developer", "team:1", "pair")
    assert job.spec.defaults.env == {"TEAM": "ranking", "MODE": "inner"}


def test_each_job_of_a_file_gets_the_defaults_of_its_own_queue_and_kind(team, operator):
    departments.create_department("plain", pod_profile={"default_image": "plain:1"}, actor=operator)
    team(compute_config="for-ray")
    text = "queue: research\nentrypoint: a\n---\nqueue: plain\nentrypoint: b\n---\nqueue: research\n" + BARE
    jobs, _ = submitting.submit(SubmitRequest(text), actor=operator)
    assert [[name for name, *_ in sizes(job)] for job in jobs] == [["head", "pair"], ["head"], ["main"]]
    assert "for-ray, is not used" in jobs[2].warnings[0] and "a batch job has none" in jobs[2].warnings[0]


def test_every_job_of_a_sweep_gets_them(team, developer):
    request = SubmitRequest("kind: batch\nentrypoint: echo ${n}", Inputs(sweep={"n": "1..3"}))
    jobs, _ = submitting.submit(request, actor=developer)
    assert [(job.spec.image, job.spec.defaults.compute_config) for job in jobs] == [("team:1", "pair:1")] * 3


def test_run_again_repeats_the_job_and_a_clone_follows_todays_defaults(team, developer):
    job = run(developer)
    team(image="team:2", env={"NEW": "1"}, compute_config="")
    [again], _ = actions.run_again(job, actor=developer)
    assert (again.spec.image, again.spec.defaults, sizes(again)) == ("team:1", job.spec.defaults, sizes(job))
    assert OpenForm(browser_of(developer), f"/new/file/?clone={job.pk}", "text").save()
    assert developer.jobs.latest("created_at").spec.defaults.in_words == ["Image: team:2", "Variables: NEW"]


def test_a_manifest_gets_only_the_variables_and_a_task_or_a_workspace_keeps_its_size(team, developer):
    manifest = submit_objects(developer, job_manifest())
    assert (manifest.spec.defaults.in_words, pod_env(manifest)["TEAM"]) == (["Variables: MODE, TEAM"], "ranking")
    for job in (run(developer, "resources: {cpus: 1}\nrun: echo"), workspaces.create("dev", {}, actor=developer).job):
        assert job.spec.defaults.in_words == ["Image: team:1", "Variables: MODE, TEAM"]


def test_rays_own_client_gets_them(team, developer):
    team(compute_config="for-ray")
    api_of(developer).post("/ray/research/api/jobs/", {"entrypoint": "python a.py"}, "application/json")
    assert developer.jobs.get().spec.defaults.in_words[::2] == ["Image: team:1", "Compute config: for-ray:1"]


def test_a_default_config_that_is_withdrawn_refuses_no_job_and_can_come_back(team, lead, developer, research):
    library.archive(LibraryItem.objects.get(name="pair"), actor=lead)
    job = run(developer)
    assert sizes(job) == [("main", 1, 1000)] and "archived" in job.warnings[0]
    form = OpenForm(browser_of(lead), "/settings/defaults/", "image")
    assert "Choose another" in form.page and form.save({"image": "team:2"})

    library.save(
        "pair", TWO_PODS.replace("max_nodes: 2", "max_nodes: 3"), department=research, is_public=False, actor=lead
    )
    assert sizes(run(developer)) == [("pair", 3, 2000)]


def test_a_refusal_says_when_the_default_config_is_its_cause(team, lead, developer, research):
    library.save("pair", "worker_nodes: [{node_pool: absent}]", department=research, is_public=False, actor=lead)
    with pytest.raises(InputError, match="comes from pair:2, the team's default"):
        run(developer)


def test_a_misspelt_config_is_not_replaced_by_the_default(team, developer):
    with pytest.raises(InputError, match="No compute config “pairs”"):
        run(developer, BARE + "compute_config: pairs")


@pytest.mark.parametrize("name", ["JOBDECK_JOB_ID", "NVIDIA_VISIBLE_DEVICES", "LD_PRELOAD", "RAY_AUTH_MODE", "a b"])
def test_variables_that_others_depend_on_are_refused(team, name):
    with pytest.raises(InputError, match=name):
        team(env={name: "x"})


def test_another_teams_config_cannot_be_the_default(team, outsider, operator):
    library.save(
        "theirs", TWO_PODS, department=Department.objects.get(name="elsewhere"), is_public=False, actor=operator
    )
    with pytest.raises(InputError, match="no compute config “theirs”"):
        team(compute_config="theirs")


def test_operators_limit_the_images_or_keep_the_defaults_to_themselves(team, lead, developer, research, operator):
    def patch(user, **body):
        return api_of(user).patch(DEFAULTS, body, "application/json").status_code

    departments.change_department(Department.root(), default_image_prefixes=["registry.example.com"], actor=operator)
    images = ["registry.example.com/a:1", "registry.example.com.example.net/a", "registry.example.com:1/a", "other:1"]
    assert [patch(lead, image=each) for each in images] == [200, 400, 400, 400]
    assert patch(developer, image="") == 403

    departments.change_department(research, only_operators_set_defaults=True, actor=operator)
    assert (patch(lead, image=""), patch(operator, image="other:1")) == (403, 200)
    assert "Save defaults" not in browser_of(lead).get("/settings/defaults/").text
    assert api_of(developer).get(DEFAULTS).json()["in_force"]["image"] == "other:1"


def test_the_form_shows_every_error_and_the_audit_no_value(team, lead):
    form = OpenForm(browser_of(lead), "/settings/defaults/", "image")
    errors = form.send({"image": "two words", "ray_image": "-", "env": "no equals sign"}).context["form"].errors
    assert errors.keys() == {"image", "ray_image", "env"}
    assert form.save({"image": "team:1", "ray_image": "", "env": "TEAM=ranking\nMODE=private"})
    assert AuditEntry.objects.latest("pk").detail_lines == ["Variables (MODE)"]


def test_members_list_their_compute_configs_with_the_default_first(team, lead, developer, outsider, research):
    library.save("any", "worker_nodes: [{instance_type: '${type}'}]", department=research, is_public=False, actor=lead)
    listed = api_of(developer).get("/api/v1/compute-configs/").json()
    assert [(each["name"], each["groups"], each["placeholders"], each["default_in"]) for each in listed] == [
        ("pair", ["2 × pair: 2 CPU, 3 GiB"], [], ["research"]),
        ("any", [], ["type"], []),
        ("for-ray", ["1 × head: 2 CPU, 8 GiB", "2 × pair: 2 CPU, 3 GiB"], [], []),
    ]
    assert "Default in research" in browser_of(developer).get("/new/compute-configs/").text
    assert "No compute config is shared with you" in browser_of(outsider).get("/new/compute-configs/").text


def test_importing_limits_leaves_what_operators_have_withheld(research, operator):
    departments.change_department(
        research, only_operators_invite=True, default_image_prefixes=["a.org"], actor=operator
    )
    tree = "{name: root, children: [{name: research, max: {cpu: 2}}]}"
    text = f"apiVersion: scheduling.sigs.k8s.io/v1beta1\nkind: ElasticQuotaTree\nspec: {{root: {tree}}}"
    assert departments.import_quotas(text, apply=True, actor=operator).changes
    research.refresh_from_db()
    assert (research.only_operators_invite, research.default_image_prefixes) == (True, ["a.org"])


def test_every_wrong_line_of_the_variables_is_named_at_once(team, lead):
    form = TeamDefaultsForm(
        QueryDict("env=PATH%3Dx%0A1X%3D3%0Abad%0Aalso+bad"), Department.objects.get(name="research"), lead
    )
    assert all(each in " ".join(form.errors["env"]) for each in ("PATH cannot", "1X", "Line 3", "Line 4"))

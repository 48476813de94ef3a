import pytest

from jobdeck.uploads import limits
from jobs import actions, library
from jobs.models import Job
from jobs.ops import retention
from jobs.spec import env_references
from jobs.uploads import store
from portal.core.models import AuditEntry
from portal.text.quantities import GIB
from quotas.departments import actions as departments
from quotas.engine.tree import Quota
from tests.helpers import RAY_IMAGE, at_once, browser_of
from tests.jobs.ray_api.conftest import RayClient
from tests.pages import OpenForm

CONFIG = """
head_node: {required_resources: {CPU: 2, memory: 4Gi}, resources: {licence: 1}}
worker_nodes: [{name: small, required_resources: {CPU: 1, memory: 2Gi}, min_nodes: 3, max_nodes: 3}]
"""


@pytest.fixture
def configured(ray, developer, operator):
    def configured(text=CONFIG, address="research/pair"):
        library.save("pair", text, department=None, is_public=True, actor=operator)
        return RayClient(developer, address)

    return configured


def files_of(job):
    return {each.name: each.content.whole() for each in store.read_members(job.upload_id)}


def clone_of(job):
    form = OpenForm(browser_of(job.owner), f"/new/file/?clone={job.pk}", "form_key")
    assert form.save(), form.page
    return Job.objects.latest("created_at")


def test_a_queue_alone_gives_a_head_alone_with_the_default_image(ray, developer):
    answer = ray.post().json()
    job = Job.objects.get()
    assert answer == {"job_id": job.pk, "submission_id": job.pk}  # any other key would crash the client
    assert (job.kind, job.owner, job.queue.name, job.spec.image) == ("ray", developer, "research", RAY_IMAGE)
    assert ([group.role for group in job.spec.groups], job.spec.max_retries) == (["head"], 0)
    assert job.attempts.get().claim.resources == job.demand
    assert AuditEntry.objects.filter(action="job.submit").count() == 1


@pytest.mark.parametrize("address", ["research/pair", "research/pair:1"])
def test_the_address_names_a_compute_config(configured, address):
    job = configured(address=address).submit()
    assert [(group.name, group.count) for group in job.spec.groups] == [("head", 1), ("small", 3)]


def test_a_wrong_address_is_refused_with_the_choices(configured, developer):
    assert "no compute config “large”. You can use: pair" in configured(address="research/large").refusal()
    assert "no queue named “other”. Yours are: research" in RayClient(developer, "other").refusal()


def test_without_a_default_image_the_request_must_name_one(developer, cluster):
    ray = RayClient(developer)
    assert "Ask an operator to set default_image" in ray.refusal()
    assert ray.submit(runtime_env={"image_uri": "my/ray:1"}).spec.image == "my/ray:1"


def test_a_job_beyond_the_quota_is_refused(ray, research, operator):
    departments.change_department(research, quota=Quota(maximum={"cpu": 2000}), actor=operator)
    assert "research" in ray.refusal(entrypoint_num_cpus=3)


def test_code_and_environment_reach_the_job_its_clone_and_its_second_run(ray, developer):
    ray.put("lib-1-py3-none-any.whl", b"a wheel")
    modules = [ray.upload("b.zip", {"shared/a.py": "a"}), ray.upload("c.zip", {"one.py": "1"})]
    for_ray = {"pip": {"packages": ["tqdm"], "pip_check": False}, "config": {"setup_timeout_seconds": 60}}
    runtime_env = for_ray | {
        # The client has chosen these files, so no rule of Jobdeck's may leave one out.
        "working_dir": ray.upload("a.zip", {"main.py": "main", ".gitignore": "main.py"}),
        "excludes": ["*.py"],
        "py_modules": [*modules, "gcs://lib-1-py3-none-any.whl", "https://example.com/remote.zip"],
        "env_vars": {"AGENT": "007", "EMPTY": "", "NOTHING": "null", "PATH": "${PATH}:/opt"},
    }
    job = ray.submit(runtime_env=runtime_env)
    assert files_of(job) == {
        "main.py": b"main",
        ".gitignore": b"main.py",
        ".jobdeck/modules/shared/a.py": b"a",
        ".jobdeck/modules/one.py": b"1",
        ".jobdeck/modules/lib-1-py3-none-any.whl": b"a wheel",
    }
    assert set(job.spec.code.import_dirs) == {".jobdeck/modules", ".jobdeck/modules/lib-1-py3-none-any.whl"}
    assert job.spec.runtime_env == for_ray | {"py_modules": ["https://example.com/remote.zip"]}
    assert job.spec.env == {"AGENT": "007", "EMPTY": "", "NOTHING": "null"}
    assert (job.spec.expanded_env, job.warnings) == ([("PATH", "${PATH}:/opt")], [])
    assert ray.info(job.pk)["runtime_env"] == runtime_env
    [again], _ = actions.run_again(job, actor=developer)
    assert again.spec == clone_of(job).spec == job.spec


@pytest.mark.parametrize(
    "text",
    [
        "for name in a; do echo ${name} ${other} ${batch-size}; done",
        "echo '{{env[\"x\"]}}' {{ env['x'] }} ${x} ${arnold_job_name} ${entrypoint} ${text_1}",
        "python - <<E\nprint('${lower}: #')\nE",
        "true",
    ],
)
def test_what_looks_like_a_placeholder_stays_as_it_is(ray, text):
    job = ray.submit(text, runtime_env={"env_vars": {"TEXT": text}, "py_executable": text})
    assert (job.spec.entrypoint, job.spec.runtime_env) == (text, {"py_executable": text})
    variables = job.spec.env | dict(job.spec.expanded_env)
    assert variables["TEXT"].replace(env_references.DOLLAR, "$") == text
    assert clone_of(job).spec == job.spec


@pytest.mark.parametrize("text", ["echo a\x85b", "echo \ufdd0", "null", "007", " echo '#: '\r\n"])
def test_the_entrypoint_is_not_read_as_yaml(ray, text):
    assert ray.submit(text).spec.entrypoint == text


def test_one_user_cannot_plant_or_use_anothers_package(ray, teammate):
    uri = teammate.upload("_ray_pkg_1.zip", {"main.py": "theirs"})
    assert [each.get("packages/gcs/_ray_pkg_1.zip").status_code for each in (ray, teammate)] == [404, 200]
    assert "You have not uploaded gcs://_ray_pkg_1.zip" in ray.refusal(runtime_env={"working_dir": uri})
    ray.upload("_ray_pkg_1.zip", {"main.py": "mine"})
    teammate.upload("_ray_pkg_1.zip", {"main.py": "theirs again"})
    assert files_of(ray.submit(runtime_env={"working_dir": uri})) == {"main.py": b"mine"}


def test_a_package_is_removed_a_day_after_it_was_last_asked_for(ray, clock):
    old, reused = ray.upload("old.zip", {"main.py": "old"}), ray.upload("reused.zip", {"main.py": "reused"})
    job = ray.submit(runtime_env={"working_dir": old})
    clock.advance(hours=20)
    assert ray.get("packages/gcs/reused.zip").status_code == 200
    clock.advance(hours=5)
    retention.sweep()
    assert ray.get("packages/gcs/old.zip").status_code == 404
    assert "it has expired" in ray.refusal(runtime_env={"working_dir": old})
    assert files_of(job) == {"main.py": b"old"}
    assert files_of(ray.submit(runtime_env={"working_dir": reused})) == {"main.py": b"reused"}


def test_a_rebuilt_wheel_replaces_the_one_of_its_name(ray):
    for content in (b"first", b"second", b"first"):
        assert ray.get("packages/gcs/lib-1.whl").status_code == 404
        ray.put("lib-1.whl", content)
        assert [*files_of(ray.submit(runtime_env={"py_modules": ["gcs://lib-1.whl"]})).values()] == [content]


def test_an_empty_working_directory_will_do(ray):
    assert ray.submit(runtime_env={"working_dir": ray.upload("empty.zip", {})}).upload is None


def test_bad_packages_are_refused(ray, monkeypatch):
    assert "not a readable" in ray.put("a.zip", b"nonsense").text
    assert ray.put("a.zip", b"").status_code == ray.put("a b.zip", b"x").status_code == 400
    first, second = ray.upload("a.zip", {"lib/a.py": "12"}), ray.upload("b.zip", {"lib/b.py": "34"})
    assert "Two of them are named lib" in ray.refusal(runtime_env={"py_modules": [first, second]})
    taken = ray.upload("c.zip", {".jobdeck/modules/lib/a.py": ""})
    assert "Add that folder to excludes" in ray.refusal(runtime_env={"working_dir": taken, "py_modules": [first]})
    monkeypatch.setattr(limits, "MAX_CONTENT_BYTES", 3)
    assert "larger than the limit" in ray.refusal(runtime_env={"working_dir": first, "py_modules": [second]})


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"entrypoint": ""}, "entrypoint: This is required"),
        ({"entrypoint": "a\0b"}, "NUL"),
        ({"entrypoint": "x" * 100_001}, "limit of 100,000 bytes"),
        ({"submission_id": "a/b"}, "without / ? # or %"),
        ({"metadata": {"count": 1}}, "metadata.count: Expected text"),
        ({"metadata": {"a": "\0"}}, "NUL"),
        ({"metadata": {"a": "\ud800"}}, "half a character"),
        ({"metadata": {"a": "x" * 2**17}}, "limit of 128 KiB"),
        ({"runtime_env": []}, "runtime_env: Expected keys"),
        ({"runtime_env": {"working_dir": "/etc"}}, "/etc is not an address"),
        ({"runtime_env": {"container": {"image": "x"}}}, "cannot start containers"),
        ({"entrypoint_num_cpus": -1}, "entrypoint_num_cpus"),
        ({"entrypoint_label_selector": {"zone": "a"}}, "always runs on the head"),
        ({"entrypoint_num_tpus": 1}, "entrypoint_num_tpus: There is no such setting"),
    ],
)
def test_bad_requests_are_refused_in_text(ray, fields, words):
    assert words in ray.refusal(**fields)


def test_a_head_alone_grows_to_hold_the_driver(ray):
    asked = {"num_cpus": 2.5, "num_gpus": 0.5, "memory": GIB, "resources": {"licence": 1.5}}
    job = ray.submit(**{f"entrypoint_{name}": amount for name, amount in asked.items()})
    [head] = job.spec.groups
    assert (head.pod.cpu, head.pod.gpu, head.pod.memory, head.advertised) == (3000, 1, 5 * GIB, {"licence": 2})
    assert "Ray does not reserve it" in job.warnings[-1]


def test_a_compute_configs_head_must_hold_the_driver(configured):
    ray = configured()
    job = ray.submit(entrypoint_num_cpus=2, entrypoint_resources={"licence": 1})
    assert (job.spec.groups[0].pod.cpu, job.warnings) == (2000, [])
    assert "head, which has 2 CPU" in ray.refusal(entrypoint_num_cpus=2.5)
    assert "head, which has 0 GPU" in ray.refusal(entrypoint_num_gpus=1)
    assert "head, which has 4 GiB" in ray.refusal(entrypoint_memory=5 * GIB)
    assert "head, which has 0 of other" in ray.refusal(entrypoint_resources={"other": 1})


def test_a_submission_id_is_used_once_by_each_user(ray, teammate):
    mine, theirs = ray.submit(submission_id="nightly"), teammate.submit(submission_id="nightly")
    assert mine != theirs and mine.name == "nightly"
    assert "already exists" in ray.refusal(submission_id="nightly")
    assert "already exists" in ray.refusal(submission_id=theirs.pk)


def test_twin_requests_make_one_job(transactional_db, ray):
    answers = at_once(4, lambda: ray.post(submission_id="once"))
    assert sorted(each.status_code for each in answers) == [200, 400, 400, 400]
    assert Job.objects.count() == 1

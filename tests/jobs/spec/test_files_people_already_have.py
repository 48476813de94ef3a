import contextlib
import json

import pytest
from typer.testing import CliRunner

from jobdeck.errors import InputError
from jobs.spec import submission
from portal.cli.main import app
from tests.helpers import from_file, samples

CURRENT = """
entrypoint: python main.py
working_dir: .
requirements: [emoji]
env_vars: {A: 1}
compute_config:
  head_node: {instance_type: m5.2xlarge, resources: {CPU: 0, mine: 1}}
  worker_nodes:
    - {name: w, instance_type: g5.xlarge, min_nodes: 1, max_nodes: 3, market_type: PREFER_SPOT}
"""
LEGACY_CONFIG = """
head_node_type: {instance_type: m5.2xlarge, resources: {cpu: 0, gpu: , custom_resources: {mine: 1}}}
worker_node_types:
  - {name: w, instance_type: g5.xlarge, min_workers: 1, max_workers: 3, use_spot: true, fallback_to_ondemand: true}
"""
LEGACY_JOB = "entrypoint: python main.py\nruntime_env: {working_dir: ., pip: [emoji], env_vars: {A: 1}}\n"
MENU = """
entrypoint: x
compute_config:
  worker_nodes:
    - {name: cpu, instance_type: m5.large, min_nodes: 0, max_nodes: 100}
    - {name: gpu, instance_type: g5.xlarge, min_nodes: 0, max_nodes: 100}
"""


def check(*arguments, **options):
    result = CliRunner().invoke(app, ["check", *map(str, arguments), "--json"], catch_exceptions=False, **options)
    assert result.exit_code == 0, (arguments, result.output)
    return json.loads(result.stdout)


def sizes(spec):
    return [(group.name, group.min_count, group.count) for group in spec.groups[1:]]


@pytest.mark.parametrize(
    "text",
    [LEGACY_JOB + "compute_config:" + LEGACY_CONFIG.replace("\n", "\n  "), f"---{LEGACY_CONFIG}---\n{LEGACY_JOB}---\n"],
    ids=["inline", "two documents"],
)
def test_a_legacy_file_gives_the_same_job_as_a_current_one(text):
    assert from_file(text).spec == from_file(CURRENT).spec
    assert from_file(text).warnings == []


def test_each_document_is_a_job():
    assert [job.spec.entrypoint for job in submission.read("entrypoint: a\n---\nentrypoint: b")] == ["a", "b"]


def test_macros_are_filled_from_the_values_and_never_from_the_environment(monkeypatch):
    monkeypatch.setenv("STAGE", "from the server")
    text = 'name: ${arnold_job_name}\nentrypoint: run ${X:+y} ${HOME} {{env["STAGE"]}}\nenv_vars: {S: {{env["STAGE"]}}}'
    spec = from_file(text, name="n", values={"STAGE": "a b"}).spec
    assert (spec.name, spec.entrypoint, spec.env) == ("n", "run ${X:+y} ${HOME} 'a b'", {"S": "a b"})

    assert check("-", input=text)["warnings"] == [
        "line 1: name: ${arnold_job_name} is not filled. Give the job a name.",
        'line 2: entrypoint: {{env["STAGE"]}} is not filled. Give STAGE a value.',
        'line 3: env_vars.S: {{env["STAGE"]}} is not filled. Give STAGE a value.',
    ]
    with pytest.raises(InputError, match="is not filled"):
        from_file(text).require_runnable()


@pytest.mark.parametrize(
    ("bounds", "size"),
    [
        ("max_nodes: 3", (3, 3)),
        ("min_nodes: 2", (2, 2)),
        ("", (1, 1)),
        ("min_nodes: 2, max_nodes: 5", (2, 5)),
        ("min_nodes: 0, max_nodes: 5", (0, 5)),
    ],
)
def test_a_groups_size(bounds, size):
    assert sizes(from_file(f"entrypoint: x\ncompute_config: {{worker_nodes: [{{name: w, {bounds}}}]}}").spec) == [
        ("w", *size)
    ]


def test_several_groups_with_minimum_zero_autoscale_unless_their_sizes_are_chosen():
    from_file(MENU).require_runnable()
    assert from_file(MENU).spec.autoscales
    chosen = from_file(MENU, workers={"gpu": 2}).spec
    assert (sizes(chosen), chosen.autoscales) == ([("gpu", 2, 2)], False)
    with pytest.raises(InputError, match="0 to 100 workers, not 101"):
        from_file(MENU, workers={"gpu": 101})


def test_what_ray_fetches_reaches_its_runtime_environment():
    spec = from_file(
        "entrypoint: x\nworking_dir: s3://b/code.zip\npy_modules: [s3://b/m.zip, local:///opt/lib/pkg]\n"
        "requirements: [emoji==2.8.0]\nruntime_env: {config: {setup_timeout_seconds: 60}}"
    ).spec
    assert spec.runtime_env == {
        "working_dir": "s3://b/code.zip",
        "py_modules": ["s3://b/m.zip"],
        "pip": ["emoji==2.8.0"],
        "config": {"setup_timeout_seconds": 60},
    }
    assert (spec.code.import_dirs, spec.code.needs_upload) == (["/opt/lib"], False)


@pytest.mark.parametrize("pattern", ["compute-configs/*.yaml", "anyscale-jobs/*.yaml", "own/ray-*.yaml"])
def test_check_reads_every_public_sample(pattern):
    for path in samples(pattern):
        [job] = check(path)["jobs"]
        assert job["groups"][0]["role"] == "head"
        assert all(group["cpu"] > 0 and group["memory"] > 0 for group in job["groups"]), path


@pytest.mark.parametrize("name", ["getting-started", "basic-single-node", "pytorch-fsdp"])
def test_named_machines_give_the_shapes_of_their_declarative_twins(name):
    def shapes(pattern):
        return [
            [group | {"name": ""} for group in check(path)["jobs"][0]["groups"]]
            for path in samples(f"compute-configs/{pattern}")
        ]

    [named] = shapes(f"new--{name}-aws.yaml")
    assert all(twin == named for twin in shapes(f"declarative*--{name}-k8s.yaml"))


def test_quota_files_are_refused_without_a_crash():
    for path in samples("quotas/*.yaml"):
        with contextlib.suppress(InputError):
            pytest.fail(f"{path} was read as {submission.read(path.read_text())}")

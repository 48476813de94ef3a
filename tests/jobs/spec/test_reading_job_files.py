import pytest

from jobdeck.errors import InputError
from portal.text.quantities import GIB, MIB
from tests.helpers import ROOT, from_file

WORKERS = "entrypoint: x\ncompute_config:\n  worker_nodes:\n"


def test_the_examples_give_their_demand():
    batch, ray = (from_file((ROOT / "examples" / f"{name}-job.yaml").read_text()) for name in ("batch", "ray-small"))
    assert batch.spec.demand == {"cpu": 200, "memory": 128 * MIB, "gpu": 0, "pods": 2}
    assert ray.spec.demand == {"cpu": 600, "memory": 5 * GIB, "gpu": 0, "pods": 3}
    assert batch.warnings == ray.warnings == []


def test_an_entrypoint_is_enough_and_empty_keys_count_as_absent():
    spec = from_file("entrypoint: python a.py\nenv_vars:\ncompute_config:\ncloud:").spec
    assert (spec.name, spec.kind, spec.max_retries, [group.role for group in spec.groups]) == (
        "python a.py",
        "ray",
        1,
        ["head"],
    )


def test_environment_values_arrive_as_typed():
    assert from_file("entrypoint: x\nenv_vars: {A: 007, B: no, C: 1.10, D: }").spec.env == {
        "A": "007",
        "B": "no",
        "C": "1.10",
        "D": "",
    }


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("name: a", None, "entrypoint: This is required"),
        ("name: a\nentrypont: x", 2, "Did you mean entrypoint?"),
        ("entrypoint: x\ncompute_config:\n  idle_termination_seconds: 5", 3, "belongs under compute_config.flags"),
        ("entrypoint: x\nimage: busybox", 2, "Did you mean image_uri?"),
        ("entrypoint: x\nkind: dask", 2, "'mpi' or 'spark'"),
        ("entrypoint: [a, b]", 1, "Expected text"),
        ("entrypoint: x\nmax_retries: -1", 2, "greater than or equal to 0"),
        ("entrypoint: x\ntimeout_s: soon", 2, "not a length of time"),
        ("entrypoint: x\nenv_vars:\n  A: 1\n  B-C: 2", 4, "not a variable name"),
        ("entrypoint: x\nfiles:\n  ../up: x", 3, "not a file name"),
        ("entrypoint: x\nenv_vars: {RAY_OBJECT_STORE_MEMORY: 9999999999}", 2, "less than the 4 GiB"),
        ("entrypoint: x\nkind: batch\ncompute_config:\n  head_node: {}", 4, "has no head"),
        (WORKERS + "  - required_resources:\n      memory: 8GB", 5, "8Gi"),
        (WORKERS + "  - required_resources:\n      memroy: 2", 5, "Did you mean memory?"),
        (WORKERS + "  - min_nodes: 3\n    max_nodes: 2", 4, "more than max_nodes"),
        (WORKERS + "  - name: a\n  - name: a", 5, "Another group"),
        (WORKERS + "  - instance_type: m5.lage", 4, "Did you mean m5.large?"),
        (WORKERS + "  - instance_type: m5.large\n    required_resources: {CPU: 1}", 4, "not both"),
        (WORKERS + "  - required_labels: {ray.io/accelerator-type: T4}", 4, "Say how many T4"),
        (WORKERS + "  - max_workers: lots", 4, "worker_nodes[0].max_workers: Expected a whole number"),
        (WORKERS + "  - max_workers: 1\n    max_nodes: 2", 4, "conflicts with max_nodes on line 5"),
        ("entrypoint: x\nkind: batch\nrequirements: [emoji]", 3, "Only Ray installs"),
        (WORKERS + "  - max_nodes: 10000", 3, "this one has 10,001"),
        ("apiVersion: batch/v1\nkind: Job\nspec: {}", 3, "lacks template"),
        ("just words", None, "keys and values"),
    ],
)
def test_an_error_names_its_line(text, line, words):
    with pytest.raises(InputError) as refusal:
        from_file(text)
    assert [problem.line for problem in refusal.value.problems if words in str(problem)] == [line], refusal.value


def test_nothing_is_dropped_in_silence():
    assert from_file(WORKERS + "  - colour: red\n    flags: {a: b}\ncloud: aws").warnings == [
        "line 4: compute_config.worker_nodes[0].colour: Jobdeck does not use this key.",
        "line 5: compute_config.worker_nodes[0].flags: Jobdeck does not use this key.",
        "line 6: cloud: Not used. The queue's cluster decides where jobs run.",
    ]


def test_a_name_and_values_fill_the_placeholders():
    text = "name: ${arnold_job_name}\nentrypoint: echo ${word} ${HOME}\nmax_retries: ${n}"
    spec = from_file(text, name="mine", values={"word": "a b", "n": "3"}).spec
    assert (spec.name, spec.entrypoint, spec.max_retries) == ("mine", "echo 'a b' ${HOME}", 3)
    with pytest.raises(InputError, match="wrod: The file has no such placeholder"):
        from_file(text, name="mine", values={"wrod": "x"})

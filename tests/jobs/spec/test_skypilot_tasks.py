import json

import pytest

from jobdeck.errors import InputError
from jobs.sizing.csv_catalogue import shipped
from jobs.sizing.hardware import ClusterHardware, Node
from jobs.spec import file_edits, profile_limits, submission, template_drafts
from jobs.spec.submission import Inputs, ReadContext
from portal.text.quantities import GIB, MIB
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file


def with_resources(resources, **options):
    return from_file(f"run: x\nresources: {resources}\n", **options)


def refusal(text, **inputs):
    with pytest.raises(InputError) as caught:
        for job in submission.read(text, Inputs(**inputs)):
            job.require_runnable()
    return str(caught.value)


def cluster_with(**gpus):
    room = {"cpu": 96_000, "memory": 1024 * GIB}
    nodes = [Node({"nvidia.com/gpu.product": name}, room | {"gpu": count}) for name, count in gpus.items()]
    return ClusterHardware(shipped(), nodes=nodes, is_fixed=True)


def test_a_task_becomes_a_job_with_nothing_to_warn_of():
    job = from_file("""
name: train
num_nodes: 3
workdir: ./$PART
resources: {image_id: "docker:python:3.13", priority: 7, disk_size: 20, job_recovery: {max_restarts_on_errors: 2}}
envs: {PART: src}
volumes: {"/data/${PART}": datasets}
setup: pip install .
run: python train.py
""")
    spec = job.spec
    assert (spec.name, spec.kind, spec.pod_count, spec.image) == ("train", "skypilot", 3, "python:3.13")
    assert (spec.setup, spec.entrypoint, spec.code.working_dir) == ("pip install .", "python train.py", "./src")
    assert (spec.priority, spec.max_retries, spec.groups[0].pod.scratch) == (7, 2, 20 * GIB)
    assert [(each.name, each.mount_path) for each in spec.mounts] == [("datasets", "/data/src")]
    assert (job.warnings, job.notes.blockers) == ([], [])


@pytest.mark.parametrize(
    ("resources", "shape"),
    [
        ("", (2000, 2 * GIB, 0, "")),
        ("{cpus: 4+, memory: 32+}", (4000, 32 * GIB, 0, "")),
        ("{cpus: 0.5, memory: 512MB}", (500, 512 * MIB, 0, "")),
        ("{instance_type: 2CPU--4GB}", (2000, 4 * GIB, 0, "")),
        ("{instance_type: '0.5CPU--1.5GB--L4:2'}", (500, 1536 * MIB, 2, "L4")),
        ("{cpus: 8}", (8000, 8 * GIB, 0, "")),
        ("{accelerators: l4}", (4000, 16 * GIB, 1, "L4")),
        ("{gpus: 'A100-80GB:2', cpus: 6}", (6000, 24 * GIB, 2, "A100-80G")),
        ("{accelerators: {H100: 8}, memory: 1tb+}", (32_000, 1024 * GIB, 8, "H100")),
        ("{accelerators: 'T4:0.5'}", (4000, 16 * GIB, 1, "T4")),
        ("{instance_type: m5.xlarge}", (4000, 16 * GIB, 0, "")),
        ("{cpus: 3, any_of: [{infra: aws}, {infra: gcp}]}", (3000, 3 * GIB, 0, "")),
    ],
)
def test_resources_size_a_pod_as_skypilot_does(resources, shape):
    pod = with_resources(resources).spec.groups[0].shape
    assert (pod.cpu, pod.memory, pod.gpu, pod.accelerator) == shape


@pytest.mark.parametrize(
    "resources",
    [
        "{accelerators: {H100:1, A100:8, A100:4, L4:1}}",
        "{accelerators: ['Inferentia:6', 'A100:4']}",
        "{ordered: [{accelerators: 'H100:8'}, {accelerators: {A100: 4}}, {accelerators: L4}]}",
    ],
)
def test_the_first_alternative_that_the_cluster_has_a_node_for_is_taken(resources):
    job = with_resources(resources, hardware=cluster_with(A100=4, L4=1))
    assert job.spec.groups[0].pod.in_words == ["16 CPU", "64 GiB", "4 A100"]
    assert len(job.warnings) == 1


def test_a_cluster_without_any_of_the_alternatives_refuses_on_their_line():
    with pytest.raises(InputError, match=r"line 2: resources.accelerators: The cluster has no H100. It has: T4"):
        with_resources("{accelerators: {H100, L4}}", hardware=cluster_with(T4=1))


def test_values_are_variables_and_never_enter_a_script():
    script = 'echo ${lr} ${other} {{env["lr"]}} ${batch-size} $EXTRA'
    job = from_file(f"envs:\n  lr:\n  TEXT: $HOME ${{lr}}\nrun: {script}", values={"lr": "$(id)", "EXTRA": "1"})
    job.require_runnable()
    assert (job.spec.entrypoint, job.spec.expanded_env) == (script, [])
    assert job.spec.env == json.loads(job.filled)["envs"] == {"lr": "$(id)", "TEXT": "$HOME ${lr}", "EXTRA": "1"}


def test_a_sweep_gives_each_job_its_own_variable():
    jobs = submission.read("name: a\nenvs: {LR: 1}\nrun: python a.py", Inputs(sweep={"LR": "2,3"}))
    assert [(job.spec.name, job.spec.env) for job in jobs] == [("a LR=2", {"LR": "2"}), ("a LR=3", {"LR": "3"})]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_only_an_unquoted_boolean_is_spelt_as_python_does(newline):
    text = newline.join(["envs:", "  A: true  # so", "  B: 'true'", "  C: off", "  D: 1.10", "run: x"])
    assert from_file(text).spec.env == {"A": "True", "B": "true", "C": "False", "D": "1.10"}


@pytest.mark.parametrize("written", ["secrets: {HF_TOKEN: }", "secrets: ['secrets:workspace.HF_TOKEN']"])
def test_a_secret_is_one_of_the_queues(written):
    job = from_file(f"run: x\n{written}")
    assert job.spec.secrets == {"HF_TOKEN": "hf-token"}
    [problem] = job.problems(list(profile_limits.errors(job.spec, PodProfile(), local=False)))
    assert problem.line == 2 and "no secret “hf-token”" in problem.message


def test_a_secrets_value_is_refused_without_being_repeated():
    for said in refusal("run: x\nsecrets: {KEY: hush}"), refusal("run: x\nsecrets: {KEY: }", values={"KEY": "hush"}):
        assert said.startswith("line 2: secrets.KEY: ") and "hush" not in said


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("resources: {accelerators: 1}", "resources.accelerators: Name the GPU's type too, as in L4:1."),
        ("envs: {TOKEN: }", "envs.TOKEN: This has no value"),
        ("envs: {a-b: 1}", "envs.a-b: “a-b” is not a variable name"),
        ("envs: {A: [1]}", "envs.A: Expected a single value"),
        ("envs: [A=1]", "envs: Expected keys and values"),
        ("file_mounts: {/data: 's3://bucket'}", "file_mounts./data: Jobdeck does not mount or copy buckets"),
        ("file_mounts: {/data: {name: bucket}}", "file_mounts./data: Jobdeck does not mount or copy buckets"),
        ("file_mounts: {~/a: ./a}", "file_mounts.~/a: Jobdeck uploads only the workdir"),
        ("workdir: {url: 'https://example.com/a.git'}", "workdir: Jobdeck does not fetch"),
        ("volumes: {/data: {size: 1Gi}}", "volumes./data: Jobdeck mounts a whole volume"),
        ("volumes: {/proc/a: data}", "volumes./proc/a: Nothing can be mounted"),
        ("service: {replicas: 2}", "service: Jobdeck runs jobs"),
        ("config: {kubernetes: {pod_config: {spec: {}}}}", "config.kubernetes.pod_config: A task cannot change"),
        ("config: fast", "config: Expected keys and values"),
        ("config: {hooks: [{run: x}]}", "config.hooks: Jobdeck runs no hooks"),
        ("setup: echo $SKYPILOT_TASK_IDS", "setup: Jobdeck does not set SKYPILOT_TASK_IDS"),
        ("num_node: 2", "num_node: Jobdeck does not allow this field. Did you mean num_nodes?"),
        ("num_nodes: 0", "num_nodes: A task has 1 to 1,000 nodes"),
        ("resources: {image_id: ami-0123}", "resources.image_id: ami-0123 is a machine's image"),
        ("resources: {image_id: 'docker:a b'}", "resources.image_id: “a b” is not an image name"),
        ("resources: {accelerators: tpu-v6e-8}", "resources.accelerators: tpu-v6e-8 is not an NVIDIA GPU"),
        ("resources: {accelerators: 80GB+}", "resources.accelerators: Jobdeck cannot choose a GPU by its memory"),
        ("resources: {accelerators: 'L4:many'}", "resources.accelerators: “L4:many” is not an accelerator"),
        ("resources: {any_of: [{gpus: 'L4:99'}]}", "resources.any_of[0].gpus: This should be less"),
        ("resources: {memory: lots}", "resources.memory: “lots” is not a size"),
        ("resources: {cpus: 0}", "resources.cpus: This must be more than 0"),
        ("resources: {ports: 9-1}", "resources.ports: Expected a port"),
    ],
)
def test_what_would_give_a_wrong_result_is_refused_on_its_line(line, said):
    assert refusal(f"run: x\n\n{line}\n").startswith(f"line 3: {said}")


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("resources: {infra: aws/us-east-1}", "resources.infra"),
        ("resources: {autostop: {idle_minutes: 5}}", "resources.autostop"),
        ("resources: {use_spot: true}", "resources.use_spot"),
        ("resources: {ports: [80, 1-65535]}", "resources.ports"),
        ("resources: {job_recovery: FAILOVER}", "resources.job_recovery"),
        ("resources: {accelerators: V100-32GB}", "resources.accelerators"),
        ("resources: {accelerators: V100, instance_type: n1-highmem-8}", "resources.instance_type"),
        ("resources: {any_of: [{image_id: 'docker:a'}, {image_id: 'docker:b'}]}", "resources.any_of[1].image_id"),
        ("config: {gcp: {vpc_name: a}}", "config.gcp"),
        ("outputs: {'s3://bucket': 1}", "outputs"),
        ("secrets: {KEY: ''}", "secrets.KEY"),
        ("setup: conda create -n a", "setup"),
    ],
)
def test_what_merely_does_not_apply_is_a_warning_on_its_line(line, key):
    job = from_file(f"run: x\n\n{line}\n")
    job.require_runnable()
    assert [each.split(": ")[:2] for each in job.warnings] == [["line 3", key]]


def test_a_variable_of_skypilots_with_a_default_or_in_a_comment_is_no_obstacle():
    job = from_file("run: |\n  # $SKYPILOT_A\n  SKYPILOT_B=1\n  echo $SKYPILOT_B ${SKYPILOT_C:-1}")
    assert job.notes.blockers == []


def test_a_task_needs_something_to_run_and_values_that_it_uses():
    assert "nothing to run" in refusal("resources: {cpus: 1}\nsetup: x")
    assert refusal("run: echo $LR", values={"RL": "1"}).startswith("RL: The file uses no such variable")


def test_other_files_are_not_taken_for_tasks():
    job = from_file("entrypoint: x\nsetup: y\nresources: {cpus: 1}\nenvs: {A: 1}\n")
    assert (job.spec.kind, job.spec.setup, len(job.warnings)) == ("ray", "", 3)
    assert "entrypoint: This is required" in refusal("image_uri: a\nsetup: x\n")
    assert "entrypoint: This is required" in refusal("name: a\n")
    assert refusal("run: x\n---\nentrypoint: y\n").startswith("line 3: This is not a SkyPilot task")


def test_several_tasks_are_a_pipeline_that_passes_no_files():
    text = (
        "name: night\n---\nname: 'a, b'\nworkdir: .\nrun: x\n---\nrun: y\n---\nname: 'A, b'\nrun: z\ninputs: {s3: 1}\n"
    )
    jobs = submission.read(text)
    steps = [(job.spec.step, [each.name for each in job.spec.after]) for job in jobs]
    assert steps == [("a, b", []), ("night-2", ["a, b"]), ("A, b-3", ["night-2"])]
    assert {(job.spec.job_set, job.spec.after[0].gives_inputs, job.spec.code.working_dir) for job in jobs[1:]} == {
        ("night", False, "")
    }
    assert str(jobs[2].problems(jobs[2].notes.warnings)[-1]).startswith("line 11: inputs: Not used")


def test_a_sweep_repeats_the_tasks_that_use_its_variable():
    text = "name: a\nrun: x\n---\nname: b\nenvs: {LR: }\nrun: y\n---\nname: c\nrun: echo $LR\n"
    jobs = submission.read(text, Inputs(sweep={"LR": "1,2"}))
    assert [job.spec.name for job in jobs] == ["a", "b LR=1", "b LR=2", "c LR=1", "c LR=2"]
    assert jobs[-1].spec.after[0].matching == ["LR"]


def test_a_job_group_is_refused():
    text = "name: a\nexecution: parallel\nprimary_tasks: [b]\n---\nname: b\nrun: x\n---\nname: c\nrun: y\n"
    assert refusal(text).startswith("line 2: execution: Jobdeck cannot run a job group")


def test_a_smaller_size_can_be_written_into_the_task():
    text = "num_nodes: 8  # many\nresources:\n  cpus: 4+\nrun: x\n"
    job = from_file(text)
    [group] = job.spec.groups
    smaller = group.but(count=2, min_count=2, asked=group.asked.but(cpu=3000))
    assert file_edits.resize(text, job.document, group, smaller).text == text.replace("8", "2").replace("4+", "3+")


def test_as_a_template_a_task_has_a_parameter_for_each_variable():
    text = template_drafts.draft("envs:\n  lr:\n  FAST: true\nrun: echo ${lr} ${other}\n", "Train", {})
    assert template_drafts.check(text, ReadContext()) == []
    assert refusal(text) == "lr: This is required."
    spec = from_file(text, values={"lr": "0.1"}).spec
    assert (spec.env, spec.entrypoint) == ({"lr": "0.1", "FAST": "True"}, "echo ${lr} ${other}")


def test_one_task_of_a_pipeline_can_be_a_template_but_the_others_are_never_dropped_in_silence():
    text = "name: night\n---\nrun: x\n---\nrun: y\n"
    assert from_file(template_drafts.draft(text, "Second", {}, step="night-2")).spec.entrypoint == "y"
    with pytest.raises(InputError, match="A second document starts here"):
        template_drafts.check(template_drafts.draft(text, "All", {}), ReadContext())


@pytest.mark.parametrize("name", ["HF_TOKEN", "WANDB_API_KEY", "PGPASSWORD", "client_secret"])
def test_a_variable_that_looks_like_a_secret_is_pointed_to_secrets(name):
    text, advice = f"run: x\nenvs:\n  {name}:", "is shown to the whole queue. List it under secrets:"
    assert advice in refusal(text) and "=VALUE" not in refusal(text)
    for [job] in (submission.read(f"{text} hush"), submission.read(text, Inputs(values={name: "hush"}))):
        [(path, warning)] = job.notes.warnings
        assert path == ("envs", name) and advice in warning and "hush" not in warning


def test_other_variables_are_not_taken_for_secrets():
    assert from_file("run: x\nenvs: {MAX_TOKENS: 5, EOS_TOKEN: x, TOKENIZER: t5, HF_TOKEN: ''}").warnings == []
    assert "--set DATASET=VALUE" in refusal("run: x\nenvs: {DATASET: }")


@pytest.mark.parametrize("mount", ["~/.netrc: ~/.netrc", "/creds: ~/.aws", "~/.ssh/id: mine", "/k: sa-key.json"])
def test_nobody_is_told_to_upload_credentials(mount):
    said = refusal(f"run: x\nfile_mounts:\n  {mount}")
    assert "Keep credentials out of it" in said and "Put these files" not in said


@pytest.mark.parametrize(
    ("line", "advice"),
    [("env_vars: {A: b}", "Write envs instead"), ("working_dir: .", "Write workdir"), ("excludes: [a]", "Remove it")],
)
def test_a_job_files_key_in_a_task_is_named_with_its_line(line, advice):
    said = f"{line.partition(':')[0]}: With run, this is a SkyPilot task, which has no such key. {advice}"
    assert refusal(f"run: x\n{line}").startswith(f"line 2: {said}")
    assert refusal(f"run: x\n---\nrun: y\n{line}").startswith(f"line 4: {said}")

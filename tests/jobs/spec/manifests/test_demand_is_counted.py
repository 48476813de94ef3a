import pytest

from jobdeck.errors import InputError
from jobs.spec import submission
from portal.text import yaml
from portal.text.quantities import GIB, MIB
from tests.helpers import from_file, job_manifest, pod_spec, samples
from tests.jobs.spec.manifests.places import jobset, manifest, rayjob, spark, template, workflow
from tests.quotas.engine.builders import admitted, node, request, tree

SUBMITTER = 200 * MIB
# Worked out from each file: millicores, bytes and pods of all its jobs at their largest, and what blocks it.
SAMPLES = {
    "argo--dag-diamond": (0, 0, 2),
    "argo--hello-world": (0, 0, 1),
    "job--kueue--dra-sample-dra-rct-job": (1000, 200 * MIB, 1, "ResourceClaimTemplate single-gpu"),
    "job--kueue--jobs-sample-job-partial-admission": (20_000, 4000 * MIB, 20, "Kueue's labels"),
    "job--kueue--provisioning-sample-job": (300, 300 * MIB, 3, "Kueue's labels"),
    "jobset--depends-on": (0, 0, 6),
    "jobset--kueue--sample-jobset": (3000, 400 * MIB, 2),
    "jobset--resnet": (0, 0, 4),
    "mpijob-v1--tensorflow-mnist": (5000, 10 * GIB, 3),
    "mpijob-v2beta1--pi": (3000, 3 * GIB, 3),
    "pytorchjob--imagenet": (12_000, 0, 3),
    "pytorchjob--pytorch_job_mnist_nccl": (0, 0, 2),
    "rayjob--ray-job.kueue-toy-sample": (2500, 3 * GIB + SUBMITTER, 3),
    "rayjob--ray-job.sample": (1700, 2 * GIB + SUBMITTER, 3),
    "rayjob--ray-job.tpu-v6e-16-multihost": (104_500, 840 * 10**9 + SUBMITTER, 6),
    "rayjob--ray-job.use-existing-raycluster": "clusterSelector",
    "spark--spark-pi-dynamic-allocation": (6000, 6 * (512 + 384) * MIB, 6),
    "spark--spark-pi": (2000, 2 * (512 + 384) * MIB, 2),
    "tfjob--tf_job_mnist": (0, 0, 4),
    "trainjob--03-kueue-integration": "TrainJob kueue-example cannot be submitted",
    "example--example-gang-job": (2000, GIB, 3),
    "example--example-job-with-ingress": (500, 256 * MIB, 1, "does not expose"),
    "example--example-preemptible-job": (200, 128 * MIB, 1),
    "example--job-annotations": (150, 64 * MIB, 1),
    "example--queue": "queue file",
    "example--two-container-job": (300, 128 * MIB, 1),
    "invalid--invalid_format": r"jobs\[0\]",
    "invalid--invalid_no-jobs": "holds 1 to",
    "quickstart--job-queue-a": (200, 128 * MIB, 1),
    "quickstart--queue-b": "queue file",
    "testsuite--gang": (300, 150 * MIB, 3),
    "testsuite--submit_2x3": (600, 150 * MIB, 6),
    "testsuite--submit_fileshare_1x1": (100, 25 * MIB, 1),
    "testsuite--submit_random_clientid": (300, 60 * MIB, 3),
}


def read(manifest):
    return from_file(yaml.dump(manifest))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_public_sample_has_its_demand_or_its_refusal(name):
    [path], expected = samples(f"[ka]*/{name}.yaml"), SAMPLES[name]
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            submission.read(path.read_text())
        return
    jobs = submission.read(path.read_text())
    assert tuple(sum(job.spec.demand.get(key, 0) for job in jobs) for key in ("cpu", "memory", "pods")) == expected[:3]
    blockers = str(jobs[0].notes.blockers)
    assert expected[3] in blockers if expected[3:] else blockers == "[]"


def test_no_sample_is_left_out():
    assert {path.stem for path in samples("k8s-jobs/*.yaml") + samples("armada/*.yaml")} == set(SAMPLES)


@pytest.mark.parametrize(("mode", "pods"), [("K8sJobMode", 4), ("SidecarMode", 3)])
def test_what_kuberay_adds_is_counted(mode, pods):
    given = rayjob(pod_spec(cpu="1"), pod_spec(cpu="2"), {"enableInTreeAutoscaling": True}, submissionMode=mode)
    needed = read(given).spec.demand
    assert (needed["cpu"], needed["pods"]) == (6000, pods)
    asking = request(1, cpu=needed["cpu"])
    assert [admitted(tree(node("a", max={"cpu": quota})), asking) for quota in (5500, 6000)] == [[], [1]]


def test_a_job_has_no_more_pods_than_completions():
    assert read(job_manifest(pod_spec(cpu="1"), parallelism=5, completions=3)).spec.demand["cpu"] == 3000


@pytest.mark.parametrize(
    ("language", "executor", "mebibytes"),
    [
        ("Scala", {"memory": "512m"}, 512 + 384),
        ("Scala", {"memory": "10G"}, 10240 + 1024),
        ("Python", {"memory": "10g"}, 10240 + 4096),
        ("Python", {"memory": "2048", "memoryOverhead": "1g"}, 3072),
    ],
)
def test_sparks_memory_is_in_mebibytes_and_has_its_overhead(language, executor, mebibytes):
    assert read(spark(type=language, executor=executor)).spec.groups[1].pod.memory == mebibytes * MIB


def test_what_is_assumed_of_a_workflow_is_said():
    given = workflow({"steps": [[{"name": "s", "template": "b", "withItems": [1, 2, 3]}], [{"template": "c"}]]})
    for name, cpu in (("b", "1"), ("c", "2")):
        given["spec"]["templates"].append({"name": name, "container": pod_spec(cpu=cpu)["containers"][0]})
    job = read(given)
    assert job.spec.demand["cpu"] == 6000 and "3 of the largest at once" in job.warnings[0]


@pytest.mark.parametrize(
    ("loop", "parallelism", "pods"),
    [
        ({"withSequence": {"start": "3", "end": "7"}}, None, 5),
        ({"withSequence": {"count": "5"}}, 2, 2),
        ({"withSequence": {"count": "5"}}, 100, 5),
        ({"withParam": "{{workflow.parameters.list}}"}, 100, 100),
    ],
)
def test_a_workflow_is_as_wide_as_its_loop_or_its_parallelism(loop, parallelism, pods):
    given = workflow({"steps": [[{"name": "s", "template": "b", **loop}]]}, parallelism=parallelism)
    given["spec"]["templates"].append({"name": "b", "container": pod_spec()["containers"][0]})
    assert read(given).spec.demand["pods"] == pods


def with_container(**fields):
    return job_manifest(pod_spec(containers=[pod_spec()["containers"][0] | fields]))


def test_memory_in_thousandths_of_a_byte_is_pointed_out():
    assert "Did you mean 512Mi?" in read(with_container(resources={"limits": {"memory": "512m"}})).warnings[0]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (rayjob() | {"spec": {}}, "lacks rayClusterSpec"),
        (job_manifest(pod_spec(cpu="lots")), "not an amount"),
        (job_manifest(parallelism=0), "has 0"),
        (job_manifest() | {"kind": "Pod"}, "Pod native cannot be submitted"),
        (job_manifest() | {"apiVersion": "batch/v2"}, "apiVersion: batch/v1"),
        (spark(driver={"memory": "1Gi"}), "like 512m or 4g"),
        (jobset(pod_spec(), name="n" * 31), "at most 30 characters"),
        (with_container(name="p0.5"), "not a container's name"),
        (with_container(image=None), "needs its image"),
        (with_container(image="${arnold_docker_build:a,.,Dockerfile,b}"), "Only a job file's image"),
        (with_container(resources={"requests": {"cpu": "2"}, "limits": {"cpu": "900m"}}), "above its limit of 900m"),
        (workflow(entrypoint="nope"), "no template named nope"),
        (manifest("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": {"Chef": template(pod_spec())}}), "roles"),
    ],
)
def test_what_cannot_be_counted_or_named_is_refused(manifest, words):
    with pytest.raises(InputError, match=words):
        read(manifest).require_runnable()

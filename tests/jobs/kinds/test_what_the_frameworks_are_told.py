import json
import os
import subprocess
from dataclasses import replace

import pytest

from jobs.kinds import pod_template
from jobs.kinds.base import LaunchSpec
from jobs.kinds.spark import STARTER
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file, job_file

RUN = "jd-aaaaaaaaaaaa-1"


def group(name, count=1, resources=None, **size):
    return {"name": name, "max_nodes": count, "required_resources": size, "resources": resources or {}}


def program(kind, groups, key, entrypoint="true", shape="jobs", **keys):
    spec = from_file(job_file(entrypoint, kind=kind, compute_config={"worker_nodes": groups}, **keys)).spec
    return pod_template.program_of(LaunchSpec("here", "a" * 12, 1, "ns", spec, PodProfile(), "t", shape=shape), key)


def output(program, index, **env):
    env = {"PATH": os.environ["PATH"], "JOBDECK_INDEX": str(index)} | program.env | env
    return subprocess.check_output(program.command, env=env, text=True).strip()


def tf_config(groups, key, index, shape="jobs"):
    return json.loads(output(program("tensorflow", groups, key, 'echo "$TF_CONFIG"', shape), index))


def test_tensorflows_workers_are_numbered_through_their_groups():
    config = tf_config([group("small", 2), group("PS"), group("large", 2), group("chief")], "large", 1)
    assert config["task"] == {"type": "worker", "index": 3}
    assert config["cluster"] == {
        "worker": [f"{RUN}-{pod}.{RUN}:2222" for pod in ("small-0", "small-1", "large-0", "large-1")],
        "ps": [f"{RUN}-ps-0.{RUN}:2222"],
        "chief": [f"{RUN}-chief-0.{RUN}:2222"],
    }


def test_only_the_evaluator_knows_of_itself():
    groups = [group("worker"), group("evaluator")]
    assert set(tf_config(groups, "worker", 0)["cluster"]) == {"worker"}
    assert set(tf_config(groups, "evaluator", 0)["cluster"]) == {"worker", "evaluator"}


def test_in_a_jobset_the_hosts_have_its_names():
    hosts = [f"{RUN}-worker-0-{index}.{RUN}" for index in (0, 1)]
    groups = [group("worker", 2)]
    assert tf_config(groups, "worker", 0, "jobset")["cluster"]["worker"] == [f"{host}:2222" for host in hosts]
    assert program("jax", groups, "worker", shape="jobset").env["JAX_COORDINATOR_ADDRESS"] == f"{hosts[0]}:6666"
    assert f"{hosts[0]} slots=1\n{hosts[1]} slots=1\n" in program("mpi", groups, "head", shape="jobset").command
    assert " ".join(hosts) in program("spark", groups, "head", shape="jobset").command


def test_a_jax_process_gets_its_id_and_keeps_its_python_path():
    script = "echo $JAX_PROCESS_ID $OMPI_COMM_WORLD_RANK of $JAX_NUM_PROCESSES $PYTHONPATH"
    second = program("jax", [group("a", 2), group("b", 2)], "b", script)
    assert output(second, 1, PYTHONPATH="/my code") == "3 3 of 4 /my code:/jobdeck/helpers"


@pytest.mark.parametrize(("env", "expected"), [({}, "0,1,2"), ({"JAX_LOCAL_DEVICE_IDS": "1"}, None)])
def test_a_jax_process_takes_all_its_gpus_unless_the_job_chooses(env, expected):
    assert program("jax", [group("a", GPU=3)], "a", env_vars=env).env.get("JAX_LOCAL_DEVICE_IDS") == expected


def test_an_mpi_worker_has_a_slot_for_each_gpu_or_whole_cpu_unless_the_file_says():
    groups = [group("a", CPU=0.5), group("b", CPU=4.5), group("c", CPU=8, GPU=2), group("d", 1, {"slots": 3}, GPU=2)]
    hostfile = "".join(f"{RUN}-{key}-0.{RUN} slots={slots}\n" for key, slots in zip("abcd", [1, 4, 2, 3], strict=True))
    assert hostfile in program("mpi", groups, "head").command


def test_sparks_executors_fit_the_smallest_worker():
    env = program("spark", [group("a", 2, CPU=4, memory="16Gi"), group("b", CPU=2, memory="32Gi")], "head").env
    expected = {"spark.executor.memory=11520m", "spark.driver.memory=1280m", "spark.cores.max=10"}
    assert expected <= set(env["JOBDECK_SPARK_DEFAULTS"].splitlines())


def test_a_value_cannot_add_a_line_to_sparks_settings():
    settings = {"spark.app.name": "a\\b\nspark.a=1\rspark.b=2"}
    lines = program("spark", [group("a")], "head", spark_conf=settings).env["JOBDECK_SPARK_SETTINGS"].splitlines()
    assert lines[0] == r"spark.app.name=a\\b\nspark.a=1\rspark.b=2"
    assert "spark.authenticate=true" in lines


def test_spark_is_found_in_the_python_package_and_the_images_settings_are_kept(tmp_path):
    files = {"bin/java": "", "bin/getent": "", "pyspark/__init__.py": "", "pyspark/bin/spark-class": ""}
    files["pyspark/conf/spark-defaults.conf"] = "spark.driver.memory=600m\nspark.a=image\nspark.authenticate=false"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    script = 'echo home=$SPARK_HOME; cat "$SPARK_CONF_DIR/spark-defaults.conf"'
    head = program("spark", [group("none", 0)], "head", script, spark_conf={"spark.a": "job"})
    head = replace(head, command=[word.replace("/jobdeck/helpers", str(STARTER.parent)) for word in head.command])
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    said = dict(line.split("=", 1) for line in output(head, 0, **env).splitlines())  # as in Java, the last counts
    assert said["home"] == str(tmp_path / "pyspark")
    assert [said[f"spark.{name}"] for name in ("driver.memory", "a", "authenticate")] == ["600m", "job", "true"]

import subprocess

import pytest

from jobdeck.errors import InputError
from jobs.sizing.csv_catalogue import shipped
from jobs.sizing.hardware import ClusterHardware, Policy
from portal.text.quantities import GIB, MIB
from tests.helpers import from_file, from_template, job_file

# The parameters that these templates have had since the first release.
_SHARED = {"image": "mine:1", "timeout": "1h", "priority": "2"}
RELEASED = {
    "tensorflow": {"script": "print(1)", "workers": "3", "cpu": "2", "memory": "3Gi", "gpu": ""},
    "mpi": {"command": "mpirun a", "workers": "3", "slots": "2", "cpu": "2", "memory": "3Gi", "gpu": "1"},
    "spark": {"application": "local:///a.jar", "main_class": "A", "argument": "1"}
    | {"settings": "spark.a=b", "executors": "3", "cores": "2"}
    | {"memory": "4g", "driver_memory": "2g"},
}


def groups(*nodes):
    return {"compute_config": {"worker_nodes": list(nodes)}}


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("tensorflow", groups({"name": "chief", "max_nodes": 2}), "at most one chief"),
        ("tensorflow", groups({"name": "ps"}), "needs a chief or workers"),
        ("tensorflow", {"pods": 1001}, "1 to 1,000 pods"),
        ("jax", {"compute_config": {"head_node": {"name": "a"}}}, "A jax job has no head"),
        ("mpi", groups({"resources": {"slots": 1.5}}), "whole number from 1"),
        ("mpi", groups({"resources": {"slots": 0}}), "whole number from 1"),
        ("mpi", {"spark_conf": {"spark.a": "b"}}, "Only a job with kind: spark"),
        ("spark", {"memory": "512Mi"}, "at least 1Gi"),
        ("spark", {"spark_conf": {"a b": "c"}}, "not the name of a setting"),
        ("spark", {"spark_conf": {"spark.authenticate": "false"}}, "Jobdeck sets spark.authenticate itself"),
        ("spark", {"spark_conf": {"spark.a": "x" * 50_000}}, "longer than the limit"),
        ("spark", {"spark_conf": {"spark.driver.memory": "1Gi"}}, "like 512m or 4g"),
        ("spark", {"spark_conf": {"spark.executor.memory": "2g"}}, "does not fit"),
        ("spark", {"spark_conf": {"spark.executor.cores": "2"}}, "The largest has 1"),
        ("spark", {"spark_conf": {"spark.task.cpus": "half"}}, "whole number of cores"),
        ("spark", {"spark_conf": {"spark.submit.deployMode": "cluster"}}, "driver runs on the head"),
        ("spark", {"entrypoint": "spark-submit --deploy-mode cluster a.jar"}, "driver runs on the head"),
    ],
)
def test_what_could_not_run_is_refused(kind, keys, message):
    with pytest.raises(InputError, match=message):
        from_file(job_file(kind=kind, **{"memory": "2Gi"} | keys))


@pytest.mark.parametrize("kind", ["mpi", "spark"])
def test_a_job_that_lists_no_pods_has_a_head_and_a_worker(kind):
    assert [group.role for group in from_file(f"kind: {kind}\nentrypoint: a").spec.groups] == ["head", "worker"]


@pytest.mark.parametrize("mode", ["pods", "machines"])
def test_a_spark_pod_without_a_size_fits_its_heap(mode):
    hardware = ClusterHardware(shipped(), Policy(mode=mode), checks_hardware=False)
    spec = from_file("kind: spark\nentrypoint: a\nspark_conf: {spark.executor.memory: 4g}", hardware).spec
    assert [group.pod.memory for group in spec.groups] == [2 * GIB, 5991 * MIB]


@pytest.mark.parametrize("name", RELEASED)
def test_a_template_takes_the_values_of_earlier_releases(name):
    spec = from_template(name, RELEASED[name] | _SHARED).spec
    workers = spec.groups[-1]
    assert (spec.kind, spec.image, spec.timeout_s, spec.priority) == (name, "mine:1", 3600, 2)
    assert (workers.count, workers.pod.cpu) == (3, 2000)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, ["main.py", "100"]),
        ({"application": "a b.jar", "main_class": "A$B", "argument": "; c"}, ["--class", "A$B", "a b.jar", "; c"]),
    ],
)
def test_the_spark_template_passes_its_values_as_they_are(tmp_path, values, words):
    (tmp_path / "spark-submit").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "spark-submit").chmod(0o755)
    command = ["/bin/sh", "-c", from_template("spark", values).spec.entrypoint]
    assert subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True).splitlines() == words

import pytest

from jobs.spec import ray_nodes
from portal.text import yaml
from tests.helpers import from_file

GPU, CPU = {"instance_type": "g4dn.xlarge"}, {"instance_type": "m5.xlarge"}
SIZED = {"required_resources": {"CPU": 2, "memory": "8Gi", "GPU": 1}}


@pytest.mark.parametrize(
    ("head", "worker", "held", "advertised", "warning"),
    [
        (GPU, CPU, 1, {"CPU": 4, "GPU": 1}, ""),
        (SIZED, CPU, 1, {"CPU": 2, "GPU": 1}, ""),
        (GPU | {"resources": {"CPU": 0}}, CPU, 1, {"CPU": 0, "GPU": 1}, ""),
        (GPU | {"resources": {"GPU": 0}}, CPU, 0, {"CPU": 0, "GPU": 0}, ""),
        (GPU, GPU, 0, {"CPU": 0, "GPU": 0}, "The head gets no GPU"),
        (SIZED, GPU, 1, {"CPU": 0, "GPU": 0}, "Ray gives the head's GPUs no tasks"),
        (GPU | {"resources": {"CPU": 4, "GPU": 1}}, GPU, 1, {"CPU": 4, "GPU": 1}, ""),
        (CPU, GPU, 0, {"CPU": 0, "GPU": 0}, ""),
    ],
)
def test_a_head_keeps_the_jobs_only_gpus(head, worker, held, advertised, warning):
    job = from_file(yaml.dump({"entrypoint": "x", "compute_config": {"head_node": head, "worker_nodes": [worker]}}))
    groups = job.spec.groups
    assert (groups[0].pod.gpu, ray_nodes.advertised(groups[0], groups)) == (held, advertised)
    assert [warning in each for each in job.warnings] == [True] * bool(warning)

from quotas.formats.pods import pod_demand


def container(cpu, key="requests", **fields):
    return {"resources": {key: {"cpu": cpu}}, **fields}


def test_a_sidecar_counts_beside_the_init_containers_after_it():
    sidecar, init = container("500m", restartPolicy="Always"), container("4")
    pod = {"initContainers": [sidecar, init], "containers": [container("1")], "overhead": {"cpu": "250m"}}
    assert pod_demand(pod) == {"cpu": 4750, "pods": 1}
    assert pod_demand(pod | {"initContainers": [init, sidecar]})["cpu"] == 4250
    assert pod_demand(pod | {"initContainers": [sidecar]})["cpu"] == 1750


def test_a_lone_limit_is_the_request_and_the_pods_own_request_wins():
    limits = {
        "resources": {"limits": {"cpu": 2, "nvidia.com/gpu": 1, "ephemeral-storage": "1Gi"}, "requests": {"cpu": 1}}
    }
    pod = {"containers": [limits, container("3", "limits"), {}]}
    assert pod_demand(pod) == {"cpu": 4000, "gpu": 1, "pods": 1}
    assert pod_demand(pod | container("9"))["cpu"] == 9000

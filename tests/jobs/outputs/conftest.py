import pytest

from jobs.lifecycle import output_transfer
from quotas.models import Cluster


@pytest.fixture
def real_cluster(tasks_run_inline, kube, kubeconfig):
    """Reached directly, since the stand-in for the API server passes on no WebSockets."""
    return Cluster.objects.create(
        name="test", backend="kubernetes", kubeconfig=kubeconfig, default_namespace=kube.namespace
    )


@pytest.fixture(params=["real_cluster", "local_cluster"])
def any_cluster(request, transactional_db):
    return request.getfixturevalue(request.param)


@pytest.fixture
def collector_away():
    """Nothing is collected until the test calls what this gives."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(output_transfer, "collect", lambda _: None)
        yield patch.undo

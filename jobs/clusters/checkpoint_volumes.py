"""The checkpoint volume that each queue gets on a cluster, without a line in its pod profile."""

import contextlib
from collections.abc import Callable

from jobdeck.errors import InputError
from jobs.backends.base import BackendError
from jobs.clusters.connections import api_of
from jobs.spec.profile_limits import CLUSTERS_VOLUME
from portal.core.models import Installation
from quotas.models import Cluster, Department
from quotas.spec.pod_profile import PodProfile, Volume

_FIELD = "checkpoint_storage_class"
_OF_DISKS = (
    "ebs.csi.aws.com",
    "ebs.csi.eks.amazonaws.com",
    "pd.csi.storage.gke.io",
    "disk.csi.azure.com",
    "cinder.csi.openstack.org",
    "rbd.csi.ceph.com",
    "rancher.io/local-path",
    "kubernetes.io/aws-ebs",
    "kubernetes.io/gce-pd",
    "kubernetes.io/azure-disk",
)


def profile_on(
    cluster: Cluster | None,
    queue: Department,
    profile: PodProfile,
    installation: Callable[[], Installation] = Installation.current,
) -> PodProfile:
    """The queue's profile with that volume. A checkpoint volume of the profile's own stays the default."""
    if cluster is None or cluster.is_local:
        claim = "local"  # only a folder there
    elif cluster.checkpoint_storage_class:
        claim = f"jd-checkpoints-{installation().uid}-{queue.settings_from.pk}"
    else:
        return profile
    volumes = profile.volumes | {CLUSTERS_VOLUME: Volume(claim=claim)}
    default = profile.checkpoint_volume or CLUSTERS_VOLUME
    return profile.model_copy(update={"volumes": volumes, "checkpoint_volume": default})


def check_storage_class(cluster: Cluster, name: str) -> None:
    """Every job would wait for a volume that never comes. It calls the cluster, so it is outside any transaction."""
    if not name or name == cluster.checkpoint_storage_class or cluster.is_local:
        return
    from jobs.backends.kubernetes import claims  # slow to import

    with contextlib.suppress(BackendError):  # then the first job's finding has to tell
        provisioners = claims.list_storage_classes(api_of(cluster))
        fitting = [each for each, provisioner in provisioners.items() if not provisioner.endswith(_OF_DISKS)]
        others = f"These may suit: {', '.join(fitting)}." if fitting else "It has none that offers ReadWriteMany."
        if name not in provisioners:
            raise InputError(f"The cluster has no storage class {name}. {others}", _FIELD)
        if name not in fitting:
            raise InputError(f"{name} makes disks for one node each, and not ReadWriteMany volumes. {others}", _FIELD)

"""The PersistentVolumeClaims that outlast an attempt, and the storage classes that they can have."""

from jobs.backends.base import Refused, Throttled
from jobs.backends.kubernetes import watch
from jobs.backends.kubernetes.api import Api, Forbidden, Rejection
from jobs.kinds.object_metadata import Manifest

KIND = "PersistentVolumeClaim"


def list_storage_classes(api: Api) -> dict[str, str]:
    """Each with its provisioner."""

    def read(found: watch.Object) -> tuple[str, str]:
        return found["metadata"]["name"], found["provisioner"]

    return dict(watch.list_objects(api, "/apis/storage.k8s.io/v1/storageclasses", {}, read)[0].items)


def find(api: Api, path: str) -> watch.Object | None:
    try:
        return dict(api.call("GET", path))
    except Forbidden:
        needers = "workspaces and checkpoint volumes"
        raise Refused(f"The portal has no permission for persistentvolumeclaims, which {needers} need.") from None
    except Rejection as error:
        if error.status != 404:
            raise
    return None


def remove_if_outdated(api: Api, path: str, found: watch.Object, wanted: Manifest) -> None:
    """A claim that has never got a volume holds nothing, and makes way for one with an operator's correction."""
    metadata, spec, wanted_class = found["metadata"], found["spec"], wanted["spec"]["storageClassName"]
    if spec.get("volumeName") or spec.get("storageClassName") == wanted_class:
        return
    if not metadata.get("deletionTimestamp"):
        api.call("DELETE", path, body={"preconditions": {"resourceVersion": metadata["resourceVersion"]}})
    raise Throttled(f"The claim {metadata['name']} is being replaced.")

"""The pod that builds an image. The Dockerfile's steps run in a container that has no credentials; another pushes."""

from jobs.kinds import pods, scheduling, storage
from jobs.kinds.base import Run
from jobs.kinds.objects import (
    BUILDER,
    CONTAINER,
    GROUP_LABEL,
    RECEIVER,
    WHOLE_POD_LABEL,
    Manifest,
    labels_of,
    literal,
    pod_annotations,
    present,
    variables,
)
from jobs.spec.code import DOCKERFILE
from jobs.spec.native.base import UNLOGGED_ANNOTATION
from portal.text.quantities import cpu_quantity, memory_quantity

KIND = "build"

_STORAGE, _IMAGE, _AUTH = "/jobdeck/storage", "/jobdeck/image", "/jobdeck/registry/auth.json"
_BUILDAH = f"buildah --root {_STORAGE} --storage-driver vfs"
_PULL = f'for base; do {_BUILDAH} pull --authfile {_AUTH} -- "$base" || exit; done'
# By id, not by tag: builds that share a cache would take each other's tags.
_BUILD = f"""cd {storage.WORK_DIR}
file=./$1
if [ "$1" = {DOCKERFILE} ]; then file=/tmp/Dockerfile; cp "$1" $file; rm -r "${{1%/*}}"; fi # no part of the context
{_BUILDAH} build --isolation chroot --layers --iidfile /tmp/id --file "$file" "./$2"
{_BUILDAH} push --quiet "$(cat /tmp/id)" oci:{_IMAGE}
"""
_PUSH = f"""id=$({_BUILDAH} pull --quiet oci:{_IMAGE})
echo "Pushing $1"
{_BUILDAH} push ${{2:+--authfile "$2"}} --digestfile /dev/termination-log "$id" "docker://$1"
"""
# The least with which buildah can make its user namespace.
_SECURITY = {
    "runAsUser": 0,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"], "add": ["SETUID", "SETGID", "SETFCAP"]},
    "seccompProfile": {"type": "Unconfined"},
}
_UNCONFINED = "container.apparmor.security.beta.kubernetes.io/{}"  # the field for this is too new


def template(run: Run) -> Manifest:
    build, [(key, group)] = run.spec.build, run.groups.items()
    assert build
    size = {"cpu": cpu_quantity(group.pod.cpu), "memory": memory_quantity(group.pod.memory)}

    def container(name: str, script: str, arguments: list[str], *mounts: Manifest) -> Manifest:
        return {
            "name": name,
            "image": run.spec.image,
            "command": [literal(word) for word in [*pods.WITH_INIT, "/bin/sh", "-ec", script, "sh", *arguments]],
            "env": variables(run.profile.env),
            "resources": {"requests": size, "limits": {"memory": size["memory"]}},
            "securityContext": _SECURITY,
            "volumeMounts": list(mounts),
        }

    cache = {"persistentVolumeClaim": {"claimName": build.cache_claim}} if build.cache_claim else {"emptyDir": {}}
    volumes = [{"name": "layers", **cache}, *({"name": name, "emptyDir": {}} for name in ("work", "image"))]
    # A step could poison the layers, so queues never share them, and the container that pushes never sees them.
    layers = {"name": "layers", "mountPath": _STORAGE, "subPath": run.spec.queue}
    image, credentials = {"name": "image", "mountPath": _IMAGE}, []
    if build.credentials:
        secret = {"secretName": build.credentials, "items": [{"key": ".dockerconfigjson", "path": "auth.json"}]}
        volumes.append({"name": "registry", "secret": secret})
        credentials = [{"name": "registry", "mountPath": "/jobdeck/registry", "readOnly": True}]

    steps = [container(BUILDER, _BUILD, [build.dockerfile, build.context], storage.WORK_MOUNT, layers, image)]
    if build.private_bases:
        steps.insert(0, container("pull", _PULL, build.private_bases, layers, *credentials))
    pushed = [build.repository, _AUTH if credentials else ""]
    push = container(CONTAINER, _PUSH, pushed, image | {"readOnly": True}, *credentials)
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": run.spec.grace_period_s,
        "initContainers": [pods.receiver(push), *steps],
        "containers": [push],
        "volumes": volumes,
        **scheduling.for_pod(group, run.profile, run.avoided_nodes),
    }
    metadata = {
        "labels": run.profile.labels | labels_of(run) | {GROUP_LABEL: key, WHOLE_POD_LABEL: "true"},
        "annotations": pod_annotations(run)
        | {_UNCONFINED.format(each["name"]): "unconfined" for each in [*steps, push]}
        | {UNLOGGED_ANNOTATION: RECEIVER},
    }
    return {"metadata": metadata, "spec": present(pod)}

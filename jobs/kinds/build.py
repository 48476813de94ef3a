"""The pod that builds an image. The Dockerfile's steps run in a container that has no credentials; another pushes."""

from jobdeck.uploads.layout import DOCKERFILE
from jobs.kinds import pod_scheduling, pod_template, pod_volumes, wrapper
from jobs.kinds.base import LaunchSpec
from jobs.kinds.object_metadata import (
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
from jobs.spec.manifests.base import UNLOGGED_ANNOTATION
from portal.text.quantities import cpu_quantity, memory_quantity

KIND = "build"

_STORAGE, _IMAGE, _AUTH = "/jobdeck/storage", "/jobdeck/image", "/jobdeck/registry/auth.json"
_BUILDAH = f"buildah --root {_STORAGE} --storage-driver vfs"
# As for Docker, a name without a registry means Docker Hub, unless the builder image names one registry for those.
_SHORT_NAMES = """conf=/etc/containers/registries.conf
if ! grep -qsE '^unqualified-search-registries *= *\\[[^],]+,? *\\]' $conf $conf.d/*.conf; then
  mkdir -p $conf.d
  echo 'unqualified-search-registries = ["docker.io"]' >$conf.d/zz-jobdeck.conf
fi
"""
_PULL = f"""{_SHORT_NAMES}auth=$1; shift
for base; do {_BUILDAH} pull --policy always ${{auth:+--authfile "$auth"}} -- "$base"; done
"""
# By id, not by tag: builds that share a cache would take each other's tags.
_BUILD = f"""{_SHORT_NAMES}cd {pod_volumes.WORK_DIR}
file=./$1
if [ "$1" = {DOCKERFILE} ]; then file=/tmp/Dockerfile; cp "$1" $file; rm -r "${{1%/*}}"; fi # no part of the context
pull=true # a cached base image is replaced by a newer one; buildah 1.37 changed the word for that
if buildah build --help | grep -q 'newer:'; then pull=newer; fi
{_BUILDAH} build --isolation chroot --layers --pull=$pull --iidfile /tmp/id --file "$file" "./$2"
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
# These clouds put a service account's identity into every container that is not named here.
_WITHOUT_IDENTITY = {
    "eks.amazonaws.com/skip-containers": f"{RECEIVER},{BUILDER}",
    "azure.workload.identity/skip-containers": f"{RECEIVER};{BUILDER}",
}
DEFAULT_SCRATCH = "10Gi"


def template(launch: LaunchSpec) -> Manifest:
    build, [(key, group)] = launch.spec.build, launch.groups.items()
    assert build
    size = {"cpu": cpu_quantity(group.pod.cpu), "memory": memory_quantity(group.pod.memory)}
    settings = launch.profile.builds
    # Kueue never admits a pod that requests a resource which its ClusterQueue does not cover.
    if scratch := settings.scratch or (DEFAULT_SCRATCH if launch.kueue_labels is None else None):
        size["ephemeral-storage"] = scratch

    def container(name: str, script: str, arguments: list[str], *mounts: Manifest) -> Manifest:
        return {
            "name": name,
            "image": launch.spec.image,
            "command": [literal(word) for word in wrapper.around(["/bin/sh", "-ec", script, "sh", *arguments])],
            "env": variables(launch.profile.env),
            "resources": {"requests": size, "limits": {"memory": size["memory"]}},
            "securityContext": _SECURITY,
            "volumeMounts": list(mounts),
        }

    cache = {"persistentVolumeClaim": {"claimName": build.cache_claim}} if build.cache_claim else {"emptyDir": {}}
    volumes = [{"name": "layers", **cache}, *({"name": name, "emptyDir": {}} for name in ("work", "image"))]
    # A step could poison the layers, so queues never share them, and the container that pushes never sees them.
    layers = {"name": "layers", "mountPath": _STORAGE, "subPath": launch.spec.queue}
    image, credentials = {"name": "image", "mountPath": _IMAGE}, []
    if build.credentials:
        secret = {"secretName": build.credentials, "items": [{"key": ".dockerconfigjson", "path": "auth.json"}]}
        volumes.append({"name": "registry", "secret": secret})
        credentials = [{"name": "registry", "mountPath": "/jobdeck/registry", "readOnly": True}]

    steps = [container(BUILDER, _BUILD, [build.dockerfile, build.context], pod_volumes.WORK_MOUNT, layers, image)]
    auth_file = _AUTH if credentials else ""
    if build.private_bases:
        steps.insert(0, container("pull", _PULL, [auth_file, *build.private_bases], layers, *credentials))
    # A tag of its own: a registry may refuse to move one, or remove the image that lost it while jobs still run that.
    pushed = [f"{build.repository}-{launch.job_id}-{launch.number}", auth_file]
    push = container(CONTAINER, _PUSH, pushed, image | {"readOnly": True}, *credentials)
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "serviceAccountName": settings.service_account,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": launch.spec.grace_period_s,
        "initContainers": [pod_template.receiver(launch, push), *steps],
        "containers": [push],
        "volumes": volumes,
        **pod_scheduling.for_pod(group, launch.profile, launch.avoided_nodes),
    }
    metadata = {
        "labels": launch.profile.labels | labels_of(launch) | {GROUP_LABEL: key, WHOLE_POD_LABEL: "true"},
        "annotations": pod_annotations(launch)
        | {_UNCONFINED.format(each["name"]): "unconfined" for each in [*steps, push]}
        | (_WITHOUT_IDENTITY if settings.service_account else {})
        | {UNLOGGED_ANNOTATION: RECEIVER},
    }
    return {"metadata": metadata, "spec": present(pod)}

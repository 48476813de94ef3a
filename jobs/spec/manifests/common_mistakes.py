"""Slips that the cluster would refuse only after the job has waited its turn, or that would surprise its author."""

from jobs.spec.manifests.fields import Object
from jobs.spec.notes import Notes
from jobs.spec.reader import BUILD_MACRO
from portal.text import names
from portal.text.quantities import parse_quantity
from portal.text.yaml import KeyPath


def of_resources(resources: Object, path: KeyPath, notes: Notes) -> None:
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    for name in requests:
        if name in limits and parse_quantity(requests[name]) > parse_quantity(limits[name]):
            notes.block((*path, "requests", name), f"This is above its limit of {limits[name]}.")
    for key, amounts in (("requests", requests), ("limits", limits)):
        if (memory := amounts.get("memory", "")).endswith("m") and parse_quantity(memory) < 1000:
            message = f"To Kubernetes {memory} is thousandths of a byte. Did you mean {memory[:-1]}Mi?"
            notes.warn((*path, key, "memory"), message)


def of_container(container: Object, path: KeyPath, notes: Notes) -> None:
    for key, check in (("name", names.check_container_name), ("image", _check_image)):
        try:
            check(container[key])
        except KeyError:
            notes.block(path, f"A container needs its {key}.")
        except ValueError as error:
            notes.block((*path, key), str(error))


def _check_image(image: str) -> str:
    if image.startswith(BUILD_MACRO):
        raise ValueError("Only a job file's image can be built. Name one that exists.")
    return names.check_image(image)


def of_pod(pod: Object, path: KeyPath, notes: Notes) -> None:
    if pod.get("automountServiceAccountToken") and not {"serviceAccountName", "serviceAccount"} & pod.keys():
        message = "A pod gets a token only if it names one of the api_accounts of the queue's pod profile."
        notes.warn((*path, "automountServiceAccountToken"), message)

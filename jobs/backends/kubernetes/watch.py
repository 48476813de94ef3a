"""List, then watch, for as long as it takes."""

import contextlib
import json
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from jobs.backends.base import Item, Observation, Silent, Unavailable
from jobs.backends.kubernetes.api import Api, Rejection, error_for

logger = logging.getLogger(__name__)

PAGE_SIZE = 500
WATCH_SECONDS = 25  # the server ends each watch after this long
# A half-open connection never errors by itself, so the client needs a deadline of its own.
READ_DEADLINE_SECONDS = 30.0
DELETED = "jobdeck/deleted"  # set on the last state of an object that is gone

Object = dict[str, Any]
Query = Mapping[str, str | None]


def collection(object_type: str, namespace: str) -> str:
    """The path of a type such as batch/v1/Job."""
    version, _, kind = object_type.rpartition("/")
    return f"{'/api' if version == 'v1' else '/apis'}/{version}/namespaces/{namespace}/{kind.lower()}s"


def list_objects(api: Api, path: str, query: Query, read: Callable[[Object], Item]) -> tuple[Observation[Item], str]:
    """The objects, and the version from which to watch them. Only one page is in memory before it has been read."""
    at, items, is_whole, version = datetime.now(UTC), list[Item](), True, ""
    for objects, reached in _pages(api, path, query):
        found, version = _read_each(objects, read), reached
        items += found
        is_whole &= len(found) == len(objects)  # or what could not be read would count as deleted
    return Observation(items, at, is_whole), version


def _pages(api: Api, path: str, query: Query) -> Iterator[tuple[list[Object], str]]:
    token = None
    while True:
        page = api.call("GET", path, {**query, "limit": PAGE_SIZE, "continue": token})
        yield page["items"], page["metadata"].get("resourceVersion", "")
        if not (token := page["metadata"].get("continue")):
            return


def _read_each(objects: list[Object], read: Callable[[Object], Item]) -> list[Item]:
    found = []
    for each in objects:
        try:
            found.append(read(each))
        except (LookupError, TypeError, ValueError, AttributeError):
            logger.exception("%s cannot be read", each.get("metadata", {}).get("name"))
    return found


def watch_objects(
    api: Api,
    path: str,
    selector: str | None,
    stop: threading.Event,
    read: Callable[[Object], Item],
    *,
    by_page: bool = False,
) -> Iterator[Observation[Item]]:
    """With `by_page`, no observation is whole. That is for objects that are many, and whose absence means nothing."""
    while not stop.is_set():
        if by_page:
            for objects, reached in _pages(api, path, {"labelSelector": selector}):
                version = reached
                yield Observation(_read_each(objects, read), datetime.now(UTC))
        else:
            observation, version = list_objects(api, path, {"labelSelector": selector}, read)
            yield observation
            del observation  # a watch can last for weeks
        try:
            while not stop.is_set():
                with contextlib.suppress(Silent):
                    for objects, reached in _changes(api, path, selector, version):
                        version = reached
                        if stop.is_set():
                            return
                        yield Observation(_read_each(objects, read), datetime.now(UTC))
        except Rejection as error:
            if error.status != 410:  # 410: the server no longer has that version's history, so list again
                raise


def _changes(api: Api, path: str, selector: str | None, version: str) -> Iterator[tuple[list[Object], str]]:
    query = {
        "watch": True,
        "labelSelector": selector,
        "resourceVersion": version,
        "allowWatchBookmarks": True,
        "timeoutSeconds": WATCH_SECONDS,
    }
    unfinished = b""
    for data in api.stream(path, query, READ_DEADLINE_SECONDS):
        *lines, unfinished = (unfinished + data).split(b"\n")
        objects = []
        for line in lines:
            try:
                event = json.loads(line)
            except ValueError:
                raise Unavailable("The watch sent something that is not JSON.") from None
            if event["type"] == "ERROR":
                raise error_for(event["object"]["code"], json.dumps(event["object"]).encode())
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                objects.append(event["object"] | {DELETED: event["type"] == "DELETED"})
        if lines:
            yield objects, version

"""The Outputs tab of a job's page."""

import re
from typing import Any

from django.conf import settings
from django.db.models import Count, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs.logs.selection import choose_attempt
from jobs.models import Attempt, Job, Output
from jobs.outputs import previews
from jobs.outputs.listing import ListedFile, ListedFolder, Listing
from portal.core.auth.permissions import signed_in
from portal.core.files.storages import StoreError

MOST_ROWS = 500


def tab(attempt: Attempt) -> dict[str, Any]:
    """What the page itself needs: a count, and something that changes when the tab should be loaded again."""
    return attempt.outputs.aggregate(
        count=Sum("file_count", filter=Q(state__in=[Output.State.SAVED, Output.State.TOO_LARGE]), default=0),
        waiting=Count("pk", filter=Q(state=Output.State.WAITING)),
        pods=Count("pk"),
    )


def panel(request: HttpRequest, job_id: str, number: int) -> HttpResponse:
    """`path` names the file to show, or the folder to list if it ends with a slash."""
    job = Job.objects.visible_to(signed_in(request)).find(job_id)
    listing, path = Listing(choose_attempt(job, number)), request.GET.get("path", "")
    shown = next((each for each in listing.files if each.path == path), None)
    folder = path[: path.rfind("/") + 1] if any(each.path.startswith(path) for each in listing.files) else ""
    folders, files = listing.inside(folder)
    entries: list[ListedFolder | ListedFile] = [*sorted(folders, key=_in_order), *sorted(files, key=_in_order)]
    context = {
        "job": job,
        "attempt": listing.attempt,
        "listing": listing,
        "crumbs": [(found[1], folder[: found.end()]) for found in re.finditer("([^/]+)/", folder)],
        "rows": [
            (each.path.removeprefix(folder), each, isinstance(each, ListedFolder)) for each in entries[:MOST_ROWS]
        ],
        "more": max(0, len(entries) - MOST_ROWS),
        "shown": shown,
        "shown_name": path.removeprefix(folder),
        "is_collected": bool(settings.OUTPUT_WAIT_SECONDS),
    }
    try:
        context["preview"] = shown and previews.of(shown)
    except StoreError as error:
        context["preview_error"] = str(error)
    return render(request, "jobs/_outputs.html", context)


def _in_order(entry: ListedFolder | ListedFile) -> list[tuple[str, int]]:
    """So that checkpoint-900 comes before checkpoint-1000."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", entry.path.casefold())]

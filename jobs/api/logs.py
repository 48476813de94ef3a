from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.utils import extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from jobdeck.text.colour import without_colour
from jobs.api import serializers
from jobs.logs import store
from jobs.logs.selection import choose_attempt, choose_pod
from jobs.models import Attempt, Job
from portal.core.auth.permissions import signed_in
from portal.core.web.api import read_query
from portal.core.web.downloads import Downloading
from portal.core.web.streaming import asynchronously, begun

MOST_MATCHES = 1000


@extend_schema(tags=["logs"])
class LogViewSet(Downloading, viewsets.ViewSet):
    queryset = Job.objects.none()  # tells the schema what `id` is
    lookup_value_regex = "[-\\w]+"

    @extend_schema(parameters=[serializers.LogQuery], responses=serializers.LogPageSerializer)
    @action(detail=True)
    def log(self, request: Request, pk: str) -> Response:
        """A page of lines. Long lines make it shorter than `limit`, so go on from the last number until `total`."""
        query = read_query(serializers.LogQuery, request)
        attempt, view = self._open(pk, query)
        after = max(query["after"], view.total - query.get("tail", view.total))
        lines = view.read(after, query["limit"])
        return Response(
            {"attempt": attempt.number, "lines": lines, "total": view.total, "is_complete": view.is_complete}
        )

    @extend_schema(parameters=[serializers.SearchQuery], responses=serializers.MatchesSerializer)
    @action(detail=True, url_path="log/search")
    def search(self, request: Request, pk: str) -> Response:
        """The numbers of the first 1,000 lines that hold the text, in any letter case. With `before`, the last."""
        query = read_query(serializers.SearchQuery, request)
        view = self._open(pk, query)[1]
        find = view.matches_backwards if "before" in query else view.matches
        found = find(query["text"], query["after"], query.get("before", view.total + 1) - 1)
        numbers = list(islice(found, MOST_MATCHES + 1))
        return Response({"numbers": sorted(numbers[:MOST_MATCHES]), "has_more": len(numbers) > MOST_MATCHES})

    @extend_schema(parameters=[serializers.DownloadQuery], responses={(200, "text/plain"): str})
    @action(detail=True, url_path="log/download")
    def download(self, request: Request, pk: str) -> StreamingHttpResponse:
        """The whole log as text."""
        query = read_query(serializers.DownloadQuery, request)
        attempt, view = self._open(pk, query)
        file_name = "-".join(
            filter(None, [attempt.name, query["pod"].removeprefix(f"{attempt.name}-").replace("/", "-")])
        )
        headers = {"Content-Disposition": content_disposition_header(True, f"{file_name}.log") or ""}
        return StreamingHttpResponse(
            asynchronously(begun(_text(view, query["raw"]))), "text/plain; charset=utf-8", headers=headers
        )

    @extend_schema(parameters=[serializers.AttemptQuery], responses={(200, "text/plain"): str})
    @action(detail=True, url_path="log/ray")
    def saved(self, request: Request, pk: str) -> HttpResponse:
        """The ends of Ray's own log files, saved when the attempt failed."""
        attempt, _ = self._open(pk, read_query(serializers.AttemptQuery, request) | {"pod": ""})
        text = "".join(
            f"==> {each.pod.label}: {each.name} <==\n{each.text}\n" for each in store.saved_files(attempt.pk)
        )
        headers = {"Content-Disposition": f'attachment; filename="{attempt.name}-ray.log"'}
        return HttpResponse(text, "text/plain; charset=utf-8", headers=headers)

    def _open(self, job_id: str, query: dict[str, Any]) -> tuple[Attempt, store.LogView]:
        job = Job.objects.visible_to(signed_in(self.request)).only("attempt_count").find(job_id)
        attempt = choose_attempt(job, query.get("attempt"))
        return attempt, store.open_view(attempt.pk, *choose_pod(attempt, query["pod"]))


def _text(view: store.LogView, raw: bool) -> Iterator[str]:
    for lines in view.pages(0, view.total):
        if raw:
            yield "".join(f"{line['text']}\n" for line in lines if not line["is_note"])
        else:
            yield "".join(f"{line['time']} {_speaker(line)} {without_colour(line['text'])}\n" for line in lines)


def _speaker(line: store.NumberedLine) -> str:
    return f"[jobdeck, about {line['pod']}]" if line["is_note"] else f"[{line['pod']}]"

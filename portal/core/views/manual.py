"""The manual, served from its Markdown files, so that links to it work without a public site.

A page's address ends in its path under docs/, so the relative links between the files need no rewriting.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import markdown
import yaml
from django.conf import settings
from django.http import FileResponse, Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe


class Page(NamedTuple):
    path: str
    title: str


@require_safe
def manual(request: HttpRequest, path: str = "index.md") -> HttpResponseBase:
    if path not in _files():
        raise Http404
    if not path.endswith(".md"):
        return FileResponse(_files()[path].open("rb"))
    context = {"menu": _menu(), "path": path, "title": _title(path), "html": _html(path)}
    return render(request, "core/manual.html", context)


@cache
def _files() -> dict[str, Path]:
    """Only these are served, so no address can lead out of the folder."""
    folder = settings.ASSET_DIR / "docs"
    return {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}


@cache
def _menu() -> list[tuple[str, list[Page]]]:
    groups = yaml.safe_load((settings.ASSET_DIR / "mkdocs.yml").read_bytes())["nav"]
    return [(name, [Page(path, _title(path)) for path in paths]) for group in groups for name, paths in group.items()]


def _text(path: str) -> str:
    return _files()[path].read_text(encoding="utf-8")


def _title(path: str) -> str:
    return _text(path).partition("\n")[0].removeprefix("# ")


@cache
def _html(path: str) -> str:
    """The site is built with the same library and its `toc`, so headings get the same anchors in both."""
    html = markdown.markdown(_text(path), extensions=["toc", "tables", "fenced_code"])
    # On a phone a wide table scrolls by itself, instead of widening the page.
    html = html.replace("<table>", '<div class="table-responsive"><table class="table">')
    return html.replace("</table>", "</table></div>")

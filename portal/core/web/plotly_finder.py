from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.contrib.staticfiles.finders import BaseFinder
from django.core.files.storage import FileSystemStorage

SCRIPT = "plotly.min.js"


class PlotlyFinder(BaseFinder):
    """Serves the plotly.js that ships with the Python package, and none of the data sets beside it."""

    def __init__(self) -> None:
        package = find_spec("plotly")
        assert package and package.origin
        self.storage = FileSystemStorage(Path(package.origin).parent / "package_data")

    def check(self, **kwargs: Any) -> list[Any]:
        return []

    def find(self, path: str, find_all: bool = False, **kwargs: Any) -> Any:
        if path != SCRIPT:
            return []
        return [self.storage.path(SCRIPT)] if find_all else self.storage.path(SCRIPT)

    def list(self, ignore_patterns: Any) -> Iterator[tuple[str, FileSystemStorage]]:
        yield SCRIPT, self.storage

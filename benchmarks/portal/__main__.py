"""`make bench`: the whole portal against baselines taken in the same run. It borrows the tests' services."""

import os
import sys
from importlib import import_module

import django

PARTS = [
    "starting",
    "logs",
    "storing",
    "throughput",
    "kueue",
    "kueue_trees",
    "pages",
    "summaries",
    "browser",
    "inside",
    "autoscaling",
    "metrics",
    "pipelines",
    "watcher",
    "footprint",
]


def main(parts: list[str]) -> None:
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"There is no part {', '.join(unknown)}. There are: {', '.join(PARTS)}.")
    print("| Measure | Jobdeck | Baseline | Result | Target | Met |\n|---|---|---|---|---|---|")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed Jobdeck is not compiled at each start
    django.setup()
    with import_module("benchmarks.portal.rig").Rig() as rig:
        for part in parts:
            for row in import_module(f"benchmarks.portal.{part}").measure(rig):
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)

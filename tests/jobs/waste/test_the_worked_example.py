"""The example in docs/operators/waste.md. Its figures are read from that page, where they were worked out."""

import re
from datetime import UTC, datetime

from django.utils import timezone

from jobs import actions, tasks
from jobs.models import Notice, Workspace
from jobs.notices.actions import subscribe
from jobs.workspaces import actions as workspaces
from tests.helpers import BUSYBOX, ROOT, api_of, browser_of, csv_of
from tests.jobs.waste.conftest import NODE_LOST, OWN_FAULT, figures, waste

WEEK = {"from": "2031-02-03", "to": "2031-02-09"}


def in_the_manual():
    """The last table's rows, each with the results of its five cells."""
    text = (ROOT / "docs/operators/waste.md").read_text().partition("| Row | Cost |")[2].partition("\n\n")[0]
    rows = [line.strip("|").split("|") for line in text.splitlines()[2:]]
    return {name.strip(" `*"): tuple(float(re.findall(r"[\d.]+", it)[-1]) for it in cells) for name, *cells in rows}


def test_a_week_comes_out_as_the_manual_says(pods, clock, developer, colleague, owner):
    clock.now = datetime(2031, 2, 4, 9, tzinfo=UTC)
    train = pods.run(developer, {"cpu": 2, "memory": 5, "gpu": 0.5}, name="train", cpu="8", memory="20Gi", gpu=1)
    prepare = pods.run(colleague, {"cpu": 1, "memory": 1}, name="prepare", cpu="4", memory="10Gi", max_retries=1)
    evaluate = pods.run(colleague, {"cpu": 1, "memory": 5}, name="evaluate", cpu="2", memory="10Gi", gpu=1)
    notebook = workspaces.create("notebook", {"image": BUSYBOX, "cpu": "2", "memory": "10Gi"}, actor=developer).job
    pods.start(notebook, {"cpu": 1, "memory": 5})
    pods.wait(30)
    Workspace.objects.mark_active(timezone.now())
    pods.use(notebook, {"cpu": 0, "memory": 1})
    pods.idle.append(notebook)
    pods.wait(30)
    pods.end(evaluate, NODE_LOST)
    actions.cancel(evaluate, actor=colleague)
    pods.end(prepare, OWN_FAULT)
    pods.start(prepare, {"cpu": 3, "memory": 10})
    pods.wait(30)
    pods.use(prepare, None)
    pods.wait(30)
    for job in (train, prepare, notebook):
        pods.end(job)
    clock.now = datetime(2031, 2, 9, 23, tzinfo=UTC)
    report = pods.run(colleague, name="report", cpu="2", memory="10Gi")
    clock.advance(hours=2)
    pods.end(report)

    found, expected = waste(owner, **WEEK), in_the_manual()
    assert expected.pop("The week") == figures(found["total"]) == (38, 14.75, 3, 3, 7.5)
    assert [each["name"] for each in found["jobs"]] == ["train", "notebook", "prepare", "evaluate", "report"]
    assert {it["name"]: tuple(each or 0 for each in figures(it["total"])) for it in found["jobs"]} == expected
    assert (found["jobs"][-1]["total"]["unused"], found["jobs"][-1]["total"]["waste"]) == (None, None)
    assert [(name, it["waste"]) for name, it in found["users"].items()] == [
        ("developer", "16.500000"),
        ("colleague", "4.250000"),
    ]
    assert api_of(owner).get("/api/v1/costs/range/", {"range": "last-week"}).json()["total"]["cost"] == "38.000000"

    remedies = {it["name"]: [(each["text"], each["path"]) for each in it["remedies"]] for it in found["jobs"]}
    assert remedies["train"] == [("3 CPU, 8 GiB, 1 GPU a pod would have done", f"/jobs/{train.pk}/size/")]
    assert remedies["prepare"][0] == (OWN_FAULT.message, f"/jobs/{prepare.pk}/?attempt=1")
    assert remedies["notebook"][1][0] == "The idle limit of research is 1 h. An operator can change that."
    assert '<strong id="saving">7.40 USD</strong> of the 20.00' in browser_of(owner).get(remedies["train"][0][1]).text
    assert "Too little of its run was measured" in browser_of(owner).get(f"/jobs/{prepare.pk}/size/").text

    rows = {row["Job"]: list(row.values())[10:] for row in csv_of(owner, "/costs/", csv="jobs", **WEEK)}
    start, end = "2031-02-04T09:00:00+00:00", "2031-02-04T11:00:00+00:00"
    assert rows["train"] == [start, start, end, "succeeded", "25", "25", "50", "100"]
    assert rows["evaluate"][3:] == ["cancelled", "50", "50", "unknown", "100"]
    assert rows["report"][3:] == ["succeeded", "unknown", "unknown", "", "0"]
    assert [row["Waste (USD)"] for row in csv_of(owner, "/costs/waste/", csv="jobs", **WEEK)][::4] == [
        "13.000000",
        "unknown",
    ]

    subscribe("", [("weekly", "browser")], actor=owner)
    tasks.weekly_summaries()
    summary = Notice.objects.get(occasion="weekly")
    assert f"```text\n{summary.text}\n```" in (ROOT / "docs/operators/waste.md").read_text()
    assert browser_of(owner).get(summary.path).context["report"].total.waste == 20_750_000

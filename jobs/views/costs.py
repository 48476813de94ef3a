"""The cost report. It is here because it names jobs, of which `quotas` knows nothing."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobdeck.errors import InputError
from jobs.models.removed_job import job_names
from jobs.views import cost_filters
from jobs.waste import tables
from portal.core.auth.permissions import signed_in
from quotas.billing import budgets
from quotas.billing.period import Period
from quotas.billing.report import CostReport
from quotas.billing.statement import CLOSES_AFTER
from quotas.charts import base, costs
from quotas.engine import resources
from quotas.models import Department, Month
from quotas.models.statement import Split

MOST_ROWS = 10
MOST_DEPARTMENTS = 100


def cost_report(request: HttpRequest) -> HttpResponse:
    user, asked = signed_in(request), cost_filters.asked_in(request)
    try:
        report = CostReport(Period.read(asked), user, asked.get("department", ""), asked.get("user", ""))
    except InputError as error:
        return cost_filters.refusal(request, error, "Costs")
    chart = costs.by_day(report)
    if key := asked.get("csv"):
        found = [tables.job_costs(report, user)] if key == "jobs" else [chart, *costs.table(report, key)]
        return base.download(found, key, f"costs-{report.period.name}-{key}")
    names = costs.resources_in(report)
    resource = asked["resource"] if asked.get("resource") in names else resources.CPU
    unit, jobs = base.unit_of(resource), report.dearest_jobs(MOST_ROWS)
    named = job_names(user, [each.subject for each in jobs])
    kept = sorted(report.departments, key=lambda each: (len(each.path), -each.total.cost))[:MOST_DEPARTMENTS]
    context = {
        "report": report,
        "month": report.month,
        "closes_at": report.month and report.month.until + CLOSES_AFTER,
        "months": Month.objects.reverse(),
        "chart": chart,
        "resources": {name: resources.label(name) for name in names},
        "resource": resource,
        "unit": unit,
        "departments": [
            (each, [unit.of(part) for part in each.hours.get(resource, Split())])
            for each in report.departments
            if each in kept
        ],
        "has_budgets": any(each.budget is not None for each in kept),
        "jobs": [(each, named.get(each.subject)) for each in jobs],
        "most_rows": MOST_ROWS,
        "alarms": budgets.alarms(Department.objects.visible_to(user).exclude(budget=None)) if report.is_current else [],
    }
    return render(request, "quotas/costs.html", cost_filters.context(request, report.period, report.users) | context)

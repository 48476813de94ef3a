"""What the menus need to know of the viewer. Each is a function, so that a page which does not ask pays nothing."""

from functools import cache
from typing import Any

from django.http import HttpRequest

from portal.core.auth.permissions import signed_in
from quotas.departments.permissions import owns_any, watches_everything


def menus(request: HttpRequest) -> dict[str, Any]:
    return {
        "watches_everything": cache(lambda: watches_everything(signed_in(request))),
        "owns_departments": cache(lambda: owns_any(signed_in(request))),
    }

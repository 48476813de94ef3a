from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from portal.core.auth.permissions import signed_in
from quotas.departments.permissions import owns_any


def first_settings_page(request: HttpRequest) -> HttpResponse:
    return redirect("department-list" if owns_any(signed_in(request)) else "token-list")

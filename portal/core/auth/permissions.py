from typing import cast

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from portal.core.models import User


def signed_in(request: HttpRequest) -> User:
    """The request's user. Middleware and DRF have already turned the anonymous away."""
    return cast(User, request.user)


def require_operator(user: User) -> None:
    if not user.is_operator:
        raise PermissionDenied("Only operators may do this.")

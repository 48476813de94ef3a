"""Pages, REST and WebSockets: `uvicorn portal.asgi:application`."""

import os

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.sessions import CookieMiddleware
from django.core.asgi import get_asgi_application

from portal.core.apps import require_secret_key

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
require_secret_key()
pages = get_asgi_application()

# This imports models, so it must follow Django's set-up above.
from jobs.sockets import socket_routes  # noqa: E402

application = ProtocolTypeRouter({"http": pages, "websocket": CookieMiddleware(URLRouter(socket_routes))})

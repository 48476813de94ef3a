"""Pages, REST and WebSockets: `uvicorn portal.asgi:application`."""

import os

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.sessions import CookieMiddleware
from django.core.asgi import get_asgi_application

from jobs.uploads.archive import MAX_ARCHIVE_BYTES
from portal.core.apps import require_secret_key
from portal.core.request_size import SizeLimit

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
require_secret_key()
pages = SizeLimit(get_asgi_application(), {"/api/v1/uploads/": MAX_ARCHIVE_BYTES})

# This imports models, so it must follow Django's set-up above.
from jobs.sockets import socket_routes  # noqa: E402

application = ProtocolTypeRouter({"http": pages, "websocket": CookieMiddleware(URLRouter(socket_routes))})

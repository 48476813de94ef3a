"""Pages, REST and WebSockets: `uvicorn portal.asgi:application`."""

import os
import sys

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import reverse

from jobdeck.uploads.limits import MAX_ARCHIVE_BYTES
from portal.core.apps import require_secret_key

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
require_secret_key()
_django = get_asgi_application()
sys.setswitchinterval(0.0002)  # a request then hardly waits for a large one beside it. Workers would only get slower.
_take_quota_files = (reverse("quota-import"), reverse("replay-list"), "/api/v1/quotas/import/", "/api/v1/replays/")
_larger = dict.fromkeys(_take_quota_files, settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
_larger |= dict.fromkeys(["/api/v1/uploads/", "/ray/*/api/packages/*"], MAX_ARCHIVE_BYTES)

# These import models, so they must follow Django's set-up above.
from jobs.access.app_proxy import AppHosts  # noqa: E402
from jobs.sockets import socket_routes  # noqa: E402
from portal.core.web.live_fetches import OneAtATime  # noqa: E402
from portal.core.web.request_size import SizeLimit  # noqa: E402

pages = SizeLimit(OneAtATime(_django), _larger)
application = AppHosts(ProtocolTypeRouter({"http": pages, "websocket": CookieMiddleware(URLRouter(socket_routes))}))

"""Reading one of the portal's WebSockets, across lost connections."""

import contextlib
import json
import logging
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from jobdeck.errors import PortalUnreachable
from jobdeck.rest import RestApi

logger = logging.getLogger(__name__)

SILENCE_SECONDS = 30  # the portal speaks every five seconds


def messages(api: RestApi, path: str, items: str, after: int = 0, **query: Any) -> Iterator[dict[str, Any]]:
    """Without end. `items` names each message's numbered list; a new connection goes on after the last of those."""
    from websockets.exceptions import WebSocketException  # slow to import, and only following needs it
    from websockets.sync.client import connect

    lost_at = None
    while True:
        url = f"ws{api.url.removeprefix('http')}/ws/{path}?{urlencode(query | {'after': after})}"
        try:
            with connect(url, additional_headers=api.headers, max_size=None, close_timeout=1) as socket:
                while True:
                    message = json.loads(socket.recv(SILENCE_SECONDS))
                    after, lost_at = message[items][-1]["number"] if message[items] else after, None
                    yield message
        except (WebSocketException, OSError) as error:
            if lost_at is None:
                lost_at = time.monotonic()
                logger.warning("The connection was lost. Reconnecting…")
            if time.monotonic() - lost_at > api.retry_s:
                raise PortalUnreachable(f"Cannot go on following at {api.url}: {error}") from None
            with contextlib.suppress(PortalUnreachable):
                api.get(path, limit=1)  # raises when access is gone
            time.sleep(1)

"""Sending notices by email and to webhooks, with retries. One may arrive twice if its sender dies in mid-send."""

import hashlib
import hmac
import html
import json
import logging
import threading
from datetime import timedelta

import urllib3
from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils import timezone
from requests import utils as requests_utils

from jobs.models import Notice, Occasion, Webhook
from portal.text.terminal import clean_message
from quotas.models import Department

logger = logging.getLogger(__name__)

PAUSES = [timedelta(seconds=seconds) for seconds in (10, 60, 300, 1800, 7200, 21_600, 57_600)]  # a day in all
SENDING = timedelta(minutes=2)  # after this, its sender is taken to have died
TIMEOUT_S = 10

_senders = threading.Semaphore(2)  # the rest of a worker's threads are for jobs


class Undelivered(Exception):
    pass


def send_due() -> None:
    if not _senders.acquire(blocking=False):
        return
    try:
        while notice := Notice.objects.filter(due_at__lte=timezone.now()).order_by("due_at", "pk").first():
            ours = Notice.objects.filter(pk=notice.pk, tries=notice.tries)
            if ours.update(due_at=timezone.now() + SENDING, tries=notice.tries + 1):
                _try(notice)
    finally:
        _senders.release()


def _try(notice: Notice) -> None:
    record = Notice.objects.filter(pk=notice.pk)
    if _is_for_a_former_owner(notice):  # as it may be after a day of retries
        record.update(due_at=None, error="You no longer own this department.")
        return
    try:
        if notice.webhook:
            _post(notice, notice.webhook)
        else:
            _mail(notice)
    except Undelivered as error:
        logger.warning("Notice %s was not delivered: %s", notice.pk, error)
        now, said = timezone.now(), clean_message(str(error), limit=300)
        record.update(due_at=now + PAUSES[notice.tries] if notice.tries < len(PAUSES) else None, error=said)
        # Each of the others for that recipient would take as long to fail, and hold up everyone else's.
        others = Notice.objects.filter(user=notice.user, webhook=notice.webhook, due_at__lte=now)
        others.update(due_at=now + PAUSES[1], error=said)
    else:
        record.update(due_at=None, error="", delivered_at=timezone.now())


def _is_for_a_former_owner(notice: Notice) -> bool:
    if notice.occasion != Occasion.WEEKLY or not (notice.user and notice.department_id):
        return False
    return not (notice.user.is_active and Department.objects.owned_by(notice.user).filter(pk=notice.department_id))


def _mail(notice: Notice) -> None:
    if not (settings.SENDS_EMAIL and notice.user and notice.user.email):
        raise Undelivered("There is no mail server or no address.")
    body = f"{notice.text}\n\n{_link(notice.path)}\n\nChoose what you are told: {_link(reverse('notices'))}\n"
    subject = "[Jobdeck] " + " ".join(notice.title.split())
    try:
        EmailMessage(subject, body, to=[notice.user.email], headers={"Auto-Submitted": "auto-generated"}).send()
    except (OSError, ValueError) as error:
        raise Undelivered(f"The mail server did not take it: {error}") from None


def _post(notice: Notice, webhook: Webhook) -> None:
    content: dict[str, object] = {"text": f"{_for_chat(notice.title)}: {_for_chat(notice.text)} {_link(notice.path)}"}
    if webhook.format == Webhook.Format.JSON:
        content = {key: getattr(notice, key) for key in ("id", "occasion", "title", "text")}
        content |= {"department": str(notice.department), "at": notice.at.isoformat(), "url": _link(notice.path)}
    body = json.dumps(content).encode()
    signature = hmac.new(webhook.secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"Content-Type": "application/json", "X-Jobdeck-Signature": f"sha256={signature}"}
    try:
        # The answer is never read or followed, so an address cannot be used to look into the portal's network.
        answer = _pool_for(webhook.url).request(
            "POST", webhook.url, body=body, headers=headers, timeout=TIMEOUT_S, retries=False, preload_content=False
        )
    except (urllib3.exceptions.ProxyError, urllib3.exceptions.ProxySchemeUnknown):
        raise Undelivered(f"The proxy did not connect to {webhook}.") from None
    except (urllib3.exceptions.HTTPError, ValueError) as error:  # the latter for a malformed proxy
        is_about_tls = isinstance(error, urllib3.exceptions.SSLError)
        raise Undelivered(f"{webhook} {'has no valid certificate' if is_about_tls else 'did not answer'}.") from None
    answer.close()
    if not 200 <= answer.status < 300:
        raise Undelivered(f"{webhook} answered with status {answer.status}.")


def _pool_for(url: str) -> urllib3.PoolManager:
    """By HTTPS_PROXY, HTTP_PROXY and NO_PROXY. requests itself would read a redirect's body, and trust other CAs."""
    proxy = requests_utils.select_proxy(url, requests_utils.get_environ_proxies(url))
    if not proxy:
        return urllib3.PoolManager()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    user, password = requests_utils.get_auth_from_url(proxy)
    login = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}") if user else None
    return urllib3.ProxyManager(proxy, proxy_headers=login)


def _for_chat(text: str) -> str:
    """A job's name must not call a whole channel, or dress up a link."""
    return html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "] (")


def _link(path: str) -> str:
    return f"{settings.PUBLIC_URL}{path}"

import pytest

from jobs.access import app_headers, apps

HOST = b"web-0123456789ab.apps.example.net"
VISIT = {"sec-fetch-mode": "navigate", "sec-fetch-dest": "document", "accept": "text/html"}


def pairs(headers):
    return [(name.encode(), value.encode()) for name, value in headers.items()]


@pytest.mark.parametrize(
    "method, headers, is_refused",
    [
        ("GET", {}, False),
        ("POST", {"origin": f"https://{HOST.decode()}", "sec-fetch-site": "same-origin"}, False),
        ("GET", VISIT | {"sec-fetch-site": "cross-site"}, False),
        ("POST", VISIT | {"sec-fetch-site": "same-site"}, True),
        ("GET", VISIT | {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, True),
        ("GET", VISIT | {"sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors", "sec-fetch-dest": "empty"}, True),
        ("GET", {"sec-fetch-site": "same-site", "sec-fetch-dest": "script"}, True),
        ("", {"origin": "https://other-0123456789ab.apps.example.net"}, True),
        ("POST", {"origin": "null"}, True),
    ],
)
def test_only_a_visit_may_come_from_another_page(method, headers, is_refused):
    assert app_headers.is_from_another_page({b"host": HOST, **dict(pairs(headers))}, method) == is_refused


def test_nothing_that_opens_the_portal_reaches_a_pod():
    sent = {
        "cookie": "jobdeck_session=a; _xsrf=own; __Host-jobdeck_app=b; jobdeck_csrf=c",
        "authorization": "Bearer jd_secret",
        "x-forwarded-access-token": "of a proxy",
        "accept": "*/*",
    }
    passed = dict(app_headers.for_app(pairs(sent), "https", ""))
    assert passed == {b"cookie": b"_xsrf=own", b"accept": b"*/*", b"x-forwarded-proto": b"https"}


def test_an_app_keeps_its_own_authorization_unless_it_wants_the_jobs_token():
    sent = pairs({"authorization": "Basic own"})
    given = [
        [value for name, value in app_headers.for_app(sent, "http", each) if name == b"authorization"]
        for each in ("", "token t")
    ]
    assert given == [[b"Basic own"], [b"token t"]]


def test_an_app_cannot_open_itself_to_others_or_set_their_cookies():
    answered = [
        (b"Set-Cookie", b"own=1; Domain=example.net; Path=/"),
        (b"Set-Cookie", b"jobdeck_app=planted"),
        (b"Access-Control-Allow-Origin", b"*"),
        (b"Cache-Control", b"public, max-age=60"),
    ]
    assert list(app_headers.for_browser(answered)) == [
        (b"set-cookie", b"own=1; Path=/"),
        (b"cache-control", b"private, max-age=60"),
        (b"cache-control", b"private"),
        *app_headers.ISOLATION,
    ]


@pytest.mark.parametrize(
    "host, named",
    [
        ("my-app-0123456789ab.example.net:8000", ("0123456789ab", "my-app")),
        ("RAY-0123456789AB.Example.Net.", ("0123456789ab", "ray")),
        ("jobs.example.net", None),
        ("ray-0123456789ab.example.net.evil.test", None),
        ("ray-0123456789ab.exampleXnet", None),
    ],
)
def test_a_host_names_a_job_and_its_app(settings, host, named):
    settings.APPS_DOMAIN = "example.net"
    assert apps.parse_host(host) == named

"""The web pages that a job serves. Each has a host name of its own, so that it can read no other, nor the portal."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings

from jobs.kinds import spark, workspace
from jobs.kinds.base import PodLayout
from jobs.spec.model import JobSpec

_RAY_KINDS = ("ray", "RayJob")


@dataclass(frozen=True)
class App:
    name: str
    title: str
    port: int
    token_scheme: str = ""  # with this word before it, it wants the attempt's token as its Authorization


def apps_of(spec: JobSpec) -> dict[str, App]:
    """All are served by the job's first pod."""
    own = [App("jupyter", "JupyterLab", workspace.JUPYTER_PORT, "token")] if spec.home else []
    if spec.kind in _RAY_KINDS:
        own.append(App("ray", "Ray dashboard", PodLayout.api_port, "" if spec.manifest else "Bearer"))
    if spec.kind == "spark":
        own.append(App("spark", "Spark UI", spark.UI_PORT))
    schemes = {app.port: app.token_scheme for app in own}
    named = [App(name, name, port, schemes.get(port, "")) for name, port in spec.ports.items()]
    return {app.name: app for app in [*own, *named]}


def token_variable(spec: JobSpec) -> str:
    return "RAY_AUTH_TOKEN" if spec.kind == "ray" else workspace.TOKEN_VARIABLE


def origin_of(job_id: str, name: str, portal_url: str) -> str:
    """Apps are reached by the same scheme and port as the portal."""
    portal = urlsplit(portal_url)
    return f"{portal.scheme}://{name}-{job_id}.{settings.APPS_DOMAIN}{f':{portal.port}' if portal.port else ''}"


def parse_host(host: str) -> tuple[str, str] | None:
    """The job's id and the app's name, if it is the host of an app."""
    pattern = rf"([-a-z0-9]+)-([0-9a-z]{{12}})\.{re.escape(settings.APPS_DOMAIN)}\.?(:\d+)?"
    match = re.fullmatch(pattern, host.lower()) if settings.APPS_DOMAIN else None
    return (match[2], match[1]) if match else None


def port_forward_command(job_id: str, app: App) -> str:
    return f"jobdeck port-forward {job_id} {app.port}"

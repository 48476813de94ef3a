"""The whole portal in one process: the web server, with a Celery worker, beat and the watcher in threads."""

import contextlib
import logging
import shlex
import shutil
import signal
import socket
import sysconfig
import threading
from collections.abc import Iterator

import uvicorn
from celery import beat
from celery.worker import state as worker_state
from django.conf import settings
from django.core.management import call_command
from django.db import OperationalError
from django.db.migrations.exceptions import MigrationSchemaMissing

from jobdeck.errors import InputError
from jobs.backends.base import BackendError
from jobs.clusters.connections import backend_for, local_backend
from jobs.clusters.kueue_admission import set_admission
from jobs.lifecycle.watcher import Watcher
from jobs.models import Attempt, Output, PodLog, Replay
from jobs.ops import bootstrap
from jobs.secrets import upkeep as secrets
from portal.asgi import application
from portal.celery import app
from portal.core.auth import tokens
from portal.core.db import health
from portal.core.models import User
from portal.core.workers.beat import Scheduler
from portal.up import demo
from portal.up.options import CannotStart, UpOptions
from quotas.models import Cluster

SHUTDOWN_SECONDS = 5


def _set_up(options: UpOptions) -> Cluster:
    call_command("migrate", verbosity=0, skip_checks=True)
    for model in (Cluster, Attempt, PodLog, Output, Replay):  # whoever held a lease was this folder's previous portal
        model._default_manager.exclude(leased_until=None).update(leased_until=None)
    bootstrap.ensure_first_operator()
    cluster = bootstrap.use_cluster(options.kubeconfig)
    for warning in set_admission(cluster, options.admission or cluster.admission, actor=None):
        print(f"Warning: {warning}")
    if lost := secrets.count_by_key()["lost"]:
        print(f"Warning: {secrets.say_lost(lost)} Give the former key as JOBDECK_OLD_ENCRYPTION_KEY.")
    if options.demo:
        demo.add()
    return cluster


def serve(listener: socket.socket, options: UpOptions) -> None:
    settings.LOCAL_RUNNER = options.kubeconfig is None
    try:
        cluster = _set_up(options)
    except (BackendError, InputError, OSError) as error:
        raise CannotStart(str(error)) from None
    except (OperationalError, MigrationSchemaMissing) as error:
        raise CannotStart(f"{health.trouble(error)}: {error}") from None

    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    settings.PUBLIC_URL = settings.PUBLIC_URL or url
    config = uvicorn.Config(application, lifespan="off", log_config=None, timeout_graceful_shutdown=SHUTDOWN_SECONDS)
    # uvicorn raises the signal again once it has stopped; as an exception it lets the jobs be stopped in good order.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _background_work(), contextlib.suppress(KeyboardInterrupt):
        print(_welcome(url, cluster), flush=True)
        uvicorn.Server(config).run([listener])


@contextlib.contextmanager
def _background_work() -> Iterator[None]:
    stop = threading.Event()
    app.loader.import_default_modules()
    worker = app.WorkController(
        pool_cls="threads",
        concurrency=settings.CELERY_WORKER_CONCURRENCY,
        prefetch_multiplier=0,  # at its limit the in-memory consumer would sleep for seconds
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    clock = beat.Service(app, scheduler_cls=Scheduler)
    threading.Thread(target=worker.start, name="worker", daemon=True).start()
    threading.Thread(target=clock.start, name="beat", daemon=True).start()
    watcher = Watcher(stop)
    threading.Thread(target=watcher.run, name="watcher", daemon=True).start()
    app.send_task("jobs.tasks.poll")  # beat's first comes only after an interval
    try:
        yield
    finally:
        stop.set()
        clock.stop()
        worker_state.should_stop = 0  # type: ignore[assignment]
        local_backend().shut_down()
        watcher.join_log_readers(seconds=2)  # once Python exits, they get no thread to hand back their leases
        # A task that arrives while Python exits cannot start, which Celery would report as a crash.
        logging.getLogger("celery.worker").disabled = True
        # Python would wait for the tasks under way too, but would let them start no thread.
        worker.pool.stop()  # type: ignore[union-attr, call-arg]


def _welcome(url: str, cluster: Cluster) -> str:
    where = "on this machine" if cluster.is_local else f"on cluster {cluster}, in namespace {cluster.default_namespace}"
    users = User.objects.filter(username__in=[bootstrap.ADMIN, *demo.ACCOUNTS], is_active=True).order_by("pk")
    lines = ["", f"Jobdeck is at {url}", f"Jobs run {where}. Data is in {settings.DATA_DIR}."]
    lines += ["", "Sign in as:"] if users else []
    for user in users:
        file = bootstrap.password_file(user.username)
        password = file.read_text().strip() if file.exists() else ""
        shown = password if user.check_password(password) else "(the password you set)"
        lines.append(f"  {user.username:<20} {shown:<24} {'operator' if user.is_operator else 'developer'}")
    try:
        backend_for(cluster).list_pods(cluster.default_namespace)
    except BackendError as error:
        lines += ["", f"Warning: jobs will wait, because the cluster does not work. {error}"]
    token, how = "TOKEN", f"For the command line, make a token at {url}/settings/tokens/ and then:"
    if (file := bootstrap.token_file()).exists() and tokens.user_for_token(file.read_text().strip()):
        token, how = f"$(cat {shlex.quote(str(file))})", "For the command line:"
    path = "" if shutil.which("jobdeck") else f' PATH="$PATH":{shlex.quote(sysconfig.get_path("scripts"))}'
    lines += ["", how, f"  export JOBDECK_URL={url} JOBDECK_TOKEN={token}{path}"]
    return "\n".join([*lines, "", "Press Ctrl-C to stop."])

"""A portal as it runs in production: separate processes and Redis, each of which can be killed."""

import json
import os
import signal
import subprocess
from urllib.parse import urlsplit

import psycopg

from portal.text import yaml
from tests.helpers import free_port, wait_for
from tests.services.portal import BIN, clean_environment
from tests.services.servers import accepts_connections


class Installation:
    """With `is_forwarded`, the process `api` is the portal's only way to the API server."""

    def __init__(self, portal, database_port, kubeconfig, *, is_forwarded=False):
        self.portal, self.database_port, self.processes = portal, database_port, {}
        config, redis_port, api_port = yaml.load(kubeconfig.read_text()).data, free_port(), free_port()
        target = urlsplit(config["clusters"][0]["cluster"]["server"]).netloc
        if is_forwarded:
            config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{api_port}"
        (portal.folder / "kubeconfig").write_text(json.dumps(config))
        self.env = clean_environment(
            JOBDECK_DATABASE_URL=f"postgres://postgres@127.0.0.1:{database_port}/postgres",
            JOBDECK_REDIS_URL=f"redis://127.0.0.1:{redis_port}/0",
            JOBDECK_SECRET_KEY="only for this test" * 2,
            JOBDECK_DATA_DIR=str(portal.data),
        )
        self.commands = {
            "redis": ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""],
            "api": ["socat", f"TCP-LISTEN:{api_port},bind=127.0.0.1,reuseaddr,fork,nodelay", f"TCP:{target},nodelay"],
            "worker": [BIN / "celery", "-A", "portal.celery", "worker"],
            "beat": [BIN / "celery", "-A", "portal.celery", "beat"],
            "watcher": [BIN / "jobdeck", "manage", "watch"],
            "second watcher": [BIN / "jobdeck", "manage", "watch"],
            "web": [BIN / "uvicorn", "portal.asgi:application", "--port", portal.port, "--no-access-log"],
        }
        self.ports = {"redis": redis_port, "api": api_port, "web": portal.port}

    def set_up(self):
        self.start("redis", "api")
        for command in (["migrate"], ["bootstrap", "--kubeconfig", self.portal.folder / "kubeconfig"]):
            subprocess.run([BIN / "jobdeck", "manage", *command], env=self.env, check=True, stdout=subprocess.DEVNULL)
        self.start("worker", "beat", "watcher", "web")
        self.portal.wait_until_ready(self.processes["web"])

    def start(self, *names):
        for name in names:
            with (self.portal.folder / f"{name}.log").open("a") as log:
                options = {"stdout": log, "stderr": log, "cwd": self.portal.folder, "start_new_session": True}
                self.processes[name] = subprocess.Popen(list(map(str, self.commands[name])), env=self.env, **options)
            wait_for(lambda name=name: name not in self.ports or accepts_connections(self.ports[name]))

    def kill(self, *names):
        for process in map(self.processes.pop, names):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def restart(self, name):
        self.kill(name)
        self.start(name)

    def ask(self, query):
        with psycopg.connect(host="127.0.0.1", port=self.database_port, user="postgres") as database:
            return database.execute(query).fetchall()

    def count(self, rows):
        return self.ask(f"SELECT count(*) FROM {rows}")[0][0]

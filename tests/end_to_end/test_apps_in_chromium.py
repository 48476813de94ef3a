"""The terminal, and the web pages that jobs serve, as a browser meets them."""

import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.end_to_end.inside import PASSWORD, add_member, forwarded, open_app, running_job, wait_for_line
from tests.helpers import WORKSPACE_IMAGE, wait_for

# As careless as an app can be: it lets every other page read it.
APP = """
import json
from aiohttp import web

async def answer(request):
    if request.headers.get("Upgrade"):
        socket = web.WebSocketResponse(protocols=["echo"])
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(message.data.upper())
        return socket
    if request.method == "POST":
        return web.Response(body=await request.read())
    opened = {"Access-Control-Allow-Origin": request.headers.get("Origin", "*")}
    opened["Access-Control-Allow-Credentials"] = "true"
    text = json.dumps({"path": request.raw_path, "headers": dict(request.headers)})
    return web.Response(text=f"<pre>{text}</pre>", content_type="text/html", headers=opened)

app = web.Application(client_max_size=2**24)
app.router.add_route("*", "/{path:.*}", answer)
web.run_app(app, host="127.0.0.1", port=8080)
"""
# What a page can get from an address, by each way that it has.
READ = """async ([address, socketPath]) => {
  const fetched = await fetch(address, {credentials: "include"}).then((answer) => answer.ok, () => false);
  const opened = await new Promise((done) => {
    const socket = new WebSocket(new URL(socketPath, address.replace("http", "ws")));
    socket.onopen = () => done(true);
    socket.onerror = () => done(false);
  });
  const framed = await new Promise((done) => {
    const frame = Object.assign(document.createElement("iframe"), {src: address});
    frame.onload = () => done(Boolean(frame.contentDocument));
    document.body.append(frame);
  });
  return {fetched, opened, framed};
}"""
STUCK = """
import time
import ray
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

writer = EventFileWriter("/tmp/board")
writer.add_event(Event(step=1, summary={"value": [{"tag": "the_loss", "simple_value": 0.5}]}))
writer.close()

@ray.remote
def wait_for_a_lock():
    print("stuck now")
    time.sleep(600)

ray.get(wait_for_a_lock.remote())
"""


def test_the_terminal_tab_takes_keys_paste_and_ctrl_c_in_each_pod(cluster_portal, sign_in):
    page = sign_in(cluster_portal, permissions=["clipboard-read", "clipboard-write"])
    screen = page.locator("#terminal-screens > :not([hidden]) .xterm-rows")

    def run(command, until):
        page.keyboard.type(f"{command}\n")
        expect(screen).to_contain_text(until)

    with running_job(cluster_portal, pods=2) as job_id:
        page.goto(f"/jobs/{job_id}/")
        page.get_by_role("tab", name="Terminal").click()
        expect(page.locator("#terminal-state")).to_have_text("Connected.")
        run(r"printf '\033[31m%s\033[0m\n' red-$((1))", "red-1")
        expect(screen.locator(".xterm-fg-1")).to_have_text("red-1")
        run("w=$(tput cols); yes | head -c 3000000; echo flooded-$((2))", "flooded-2")
        page.set_viewport_size({"width": 1100, "height": 860})
        run("until [ $(tput cols) -lt $w ]; do :; done; sh -c 'echo narrow-$((3)); exec sleep 600'", "narrow-3")
        page.keyboard.press("Control+c")
        expect(screen).to_contain_text("^C")
        page.evaluate("navigator.clipboard.writeText('echo größe-$?')")
        page.keyboard.press("Control+v")
        expect(screen).to_contain_text("größe-$?")
        run("", "größe-130")
        page.get_by_label("Pod of the terminal").select_option(label="main-1")
        expect(screen).to_contain_text("main-1:")
        run("exit 4", "The shell ended with code 4.")
        expect(page.get_by_role("button", name="Connect")).to_be_visible()
        page.get_by_label("Pod of the terminal").select_option(label="main-0")
        expect(screen).to_contain_text("größe-130")


def test_an_app_works_and_can_read_nothing_of_the_portal_or_of_another_users_app(cluster_portal, sign_in):
    portal, keys = cluster_portal, {"files": {"app.py": APP}, "ports": {"web": 8080}}
    token = add_member(portal, "author")
    with (
        running_job(portal, "python app.py", token, **keys) as theirs,
        running_job(portal, "python app.py", **keys) as own,
    ):
        page, tabs = sign_in(portal), {}
        for job_id in (own, theirs):
            wait_for_line(portal, job_id, "Running on")
            page.goto(f"/jobs/{job_id}/")
            tabs[job_id] = open_app(page, "web")
            expect(tabs[job_id]).to_have_url(f"http://web-{job_id}.localhost:{portal.port}/")
        expect(page.locator("#entries")).to_contain_text("Operator admin opened web.")
        tab = tabs[theirs]
        assert not {"Cookie", "Authorization"} & json.loads(tab.locator("pre").inner_text())["headers"].keys()
        assert tab.evaluate("document.cookie") == ""
        echo = """() => new Promise((done) => {
          const socket = new WebSocket(location.origin.replace("http", "ws"), ["other", "echo"]);
          socket.onopen = () => socket.send("größe");
          socket.onmessage = ({data}) => done([socket.protocol, data]);
        })"""
        assert tab.evaluate(echo) == ["echo", "GRÖSSE"]
        posted = (
            "fetch('/', {method: 'POST', body: 'x'.repeat(6e6)}).then((each) => each.text()).then((it) => it.length)"
        )
        assert tab.evaluate(posted) == 6e6

        assert tab.evaluate(READ, [tab.url, "/"]) == {"fetched": True, "opened": True, "framed": True}
        for target in ([tabs[own].url, "/"], [f"{portal.url}/api/v1/jobs/", f"/ws/jobs/{own}/log/"]):
            assert tab.evaluate(READ, target) == {"fetched": False, "opened": False, "framed": False}

        # A link to an app leads through the portal's sign-in, which only those who may enter get past.
        author = sign_in(portal, "author", PASSWORD)
        assert author.goto(tabs[own].url).status == 403
        author.context.clear_cookies()
        author.goto(f"{tab.url}deep/a%20b?x=1")
        author.get_by_label("Username").fill("author")
        author.get_by_label("Password").fill(PASSWORD)
        author.get_by_role("button", name="Sign in").click()
        expect(author.locator("pre")).to_contain_text('"path": "/deep/a%20b?x=1"')

        tab.evaluate("window.socket = new WebSocket(location.origin.replace('http', 'ws'))")
        tab.wait_for_function("socket.readyState === WebSocket.OPEN")
        page.get_by_role("button", name="Sign out").click()
        tab.wait_for_function("socket.readyState === WebSocket.CLOSED", timeout=60_000)


@pytest.mark.full
def test_rays_dashboard_tensorboard_and_the_stacks_of_a_stuck_job(cluster_portal, sign_in, provide):
    provide("workspace-image")
    size = {"CPU": "100m", "memory": "3Gi"}
    config = {
        "head_node": {"required_resources": size},
        "worker_nodes": [{"name": "worker", "required_resources": size}],
    }
    keys = {"kind": "ray", "compute_config": config, "files": {"main.py": STUCK}, "ports": {"tensorboard": 6006}}
    entrypoint = "python main.py & until [ -d /tmp/board ]; do sleep 1; done; tensorboard --logdir /tmp/board"
    with running_job(cluster_portal, entrypoint, image_uri=WORKSPACE_IMAGE, **keys) as job_id:
        page = sign_in(cluster_portal)
        page.goto(f"/jobs/{job_id}/")
        expect(page.locator("#log")).to_contain_text("stuck now")
        expect(open_app(page, "tensorboard").get_by_text("the_loss").first).to_be_visible()
        dashboard = open_app(page, "Ray dashboard")
        dashboard.get_by_role("link", name="Cluster", exact=True).click()
        expect(dashboard.get_by_text(f"jd-{job_id}-1-worker-0").first).to_be_visible()
        page.get_by_role("tab", name="Stacks").click()
        expect(page.locator("#stacks-panel")).to_contain_text(
            re.compile(r"head.*main.py:\d+.*worker-0.*wait_for_a_lock", re.DOTALL)
        )
        assert "dashboard" not in page.locator("#stacks-panel").inner_text()

        with forwarded(cluster_portal, job_id, "ray") as (address, process):
            token = process.stderr.readline().split()[-1]
            assert httpx.get(f"{address}api/version", trust_env=False).status_code == 401
            headers = {"Authorization": f"Bearer {token}"}
            wait_for(lambda: httpx.get(f"{address}api/version", headers=headers, trust_env=False).is_success)

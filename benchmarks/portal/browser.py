"""Large logs and jobs in Chromium. It shares the two cores with the portal and the cluster, and has no GPU."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from typing import Any

from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.portal.figures import bounded, milliseconds, p95
from benchmarks.portal.paper_pods import PaperPods
from benchmarks.portal.rig import Rig, Site
from tests.helpers import job_file, wait_for
from tests.services.browser import FLAGS

LINES, LINES_A_SECOND, SECONDS, PODS = 1_000_000, 5000, 10, 1000
# In steps, so that no more is printed between two of the kubelet's rotations than it keeps.
PRINT = f"""for n in $(seq 20); do seq {LINES // 20}; sleep 1; done
while true; do seq {LINES_A_SECOND // 10} | sed 's/^/step loss=0.25 accuracy=0.91 and more /'; sleep 0.09; done"""
# The time between frames, while the log is scrolled by so many pixels in each.
FRAMES = """([seconds, pixels]) => new Promise((done) => {
  const times = [performance.now()];
  let most = 0;
  function frame() {
    times.push(performance.now());
    if (pixels) document.getElementById("log").scrollTop += pixels;
    most = Math.max(most, document.getElementById("log").childElementCount);
    if (times.at(-1) - times[0] < 1000 * seconds) requestAnimationFrame(frame);
    else done([times.slice(1).map((time, index) => time - times[index]), most]);
  }
  requestAnimationFrame(frame);
})"""


@contextlib.contextmanager
def signed_in(portal: Any) -> Iterator[Page]:
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = chromium.new_page(base_url=portal.url, viewport={"width": 1360, "height": 860})
        page.goto("/")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(portal.password("admin"))
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
        yield page


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as site, signed_in(site.portal) as page:
        yield from _long_log(site, page)
        yield from _many_pods(site, page)


def _long_log(site: Site, page: Page) -> Iterator[str]:
    job_id = site.portal.submit(job_file(PRINT, grace_period_s=1))

    def total() -> int:
        return int(site.ask("SELECT max(line_count) FROM jobs_log")[0][0])

    wait_for(lambda: time.sleep(1) or total() > LINES + 3 * LINES_A_SECOND, 600)  # type: ignore[func-returns-value]
    took = milliseconds(lambda: (page.goto(f"/jobs/{job_id}/"), page.wait_for_selector("#log .number")))
    yield bounded(f"Chromium: opening a job with {LINES:,} lines, until the tail shows", took, "ms", under=1000)
    before, began = total(), time.time()
    (following, rows), (scrolling, more_rows) = (page.evaluate(FRAMES, [SECONDS, pixels]) for pixels in (0, -100))
    rate = (total() - before) / (time.time() - began)
    assert rate > 0.95 * LINES_A_SECOND and "more below" in page.inner_text("#log-state")
    yield bounded(f"Between frames, following {rate:,.0f} lines a second, p95", p95(following), "ms", under=50)
    yield bounded("Between frames, scrolling back meanwhile, p95", p95(scrolling), "ms", under=50)
    yield bounded("The longest of either", max(following + scrolling), "ms", under=250)
    yield bounded("Most lines in the DOM", max(rows, more_rows), "", under=2000)
    site.portal.api.post(f"jobs/{job_id}/cancel/")
    site.portal.wait_for_state(job_id, "cancelled")


def _many_pods(site: Site, page: Page) -> Iterator[str]:
    pods = PaperPods(site)
    job_id, names = pods.add_job(PODS)
    wait_for(lambda: site.count("jobs_pod") > PODS)
    took = milliseconds(lambda: page.goto(f"/jobs/{job_id}/"))
    yield bounded(f"Chromium: opening a job of {PODS:,} pods", took, "ms", under=1000)
    page.evaluate(f"() => {{ window.frames_ = ({FRAMES})([{SECONDS}, 0]); }}")
    began = time.time()
    for name in names[: 20 * SECONDS]:
        pods.set_waiting(name, "ContainerCreating")
        time.sleep(0.04)
    rate = 20 * SECONDS / (time.time() - began)
    frames, _ = page.evaluate("frames_")
    expect(page.locator("#pods").get_by_text("ContainerCreating").nth(100)).to_be_attached()
    yield bounded(f"Between frames while {rate:.0f} of them change a second, p95", p95(frames), "ms", under=50)
    yield bounded("The longest of them", max(frames), "ms", under=250)

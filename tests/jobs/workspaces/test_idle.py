import pytest

from jobs.access import activity, processes
from jobs.models import IdleStop, Notice, Workspace
from jobs.notices import outbox
from jobs.workspaces import actions, idle, inspection
from tests.helpers import browser_of, finish
from tests.jobs.workspaces.conftest import as_running


def idle_for(clock, **length):
    """What becomes of it when it is next found idle."""
    clock.advance(**length)
    idle.found_idle(Workspace.objects.get())
    workspace = Workspace.objects.get()
    return "stopped" if workspace.job.cancelled_by_id else "warned" if workspace.warned_at else "running"


def test_it_is_warned_ten_minutes_before_it_stops(clock, create, developer):
    workspace = as_running(create())
    assert [idle_for(clock, minutes=each) for each in (49, 1, 9, 1)] == ["running", "warned", "warned", "stopped"]
    outbox.make_notices()
    assert [(each.user, each.channel, each.title) for each in Notice.objects.all()] == [
        (developer, "browser", "dev was found idle")
    ]
    finish(workspace.job)
    assert (workspace.job.reason, workspace.job.findings[0]["code"]) == (
        "Stopped after it had been idle for 1 h.",
        "workspace-idle",
    )


def test_after_an_outage_it_still_gets_its_whole_warning(clock, create):
    as_running(create())
    assert [idle_for(clock, minutes=each) for each in (600, 9, 1)] == ["warned", "warned", "stopped"]


def test_use_takes_the_warning_back_even_in_the_moment_of_stopping(clock, create, developer):
    workspace = as_running(create())
    assert idle_for(clock, minutes=55) == "warned"
    assert "Keep it running" in browser_of(developer).get(workspace.get_absolute_url()).text
    as_it_was_read = Workspace.objects.get()
    clock.advance(minutes=10)
    actions.keep_running(workspace, actor=developer)
    idle.found_idle(as_it_was_read)
    assert idle_for(clock, minutes=49) == "running"


def test_an_operator_can_turn_it_off(clock, create, set_profile):
    set_profile(workspaces={"idle_s": "never"})
    as_running(create())
    assert idle_for(clock, days=30) == "running"


@pytest.mark.parametrize("hours, is_started, saved", [(5, True, 10), (5, False, 12), (500, False, 144)])
def test_the_saving_is_its_gpus_while_it_stays_stopped(clock, create, developer, operator, hours, is_started, saved):
    workspace = as_running(create(gpus=2))
    assert [idle_for(clock, hours=1) for _ in range(2)] == ["warned", "stopped"]
    finish(workspace.job)
    clock.advance(hours=hours)
    if is_started:
        actions.start(workspace, actor=developer)
    clock.advance(hours=1)
    assert IdleStop.objects.get().gpus == 2
    assert f"saved {saved} GPU-hours" in browser_of(operator).get("/workspaces/").text
    assert "GPU-hours" not in browser_of(developer).get("/workspaces/").text


def test_in_jupyterlab_only_what_a_person_does_is_input():
    requests = [("PUT", "/api/contents/a.ipynb"), ("GET", "/api/contents/"), ("PUT", "/lab/api/workspaces/default")]
    assert [activity.is_jupyter_change(*each) for each in requests] == [True, False, False]
    messages = [
        '["stdin","l"]',
        b'\0{"msg_type":"execute_request"}',
        '["set_size",1,2]',
        b'{"msg_type":"debug_request"}',
    ]
    assert list(map(activity.is_jupyter_input, messages)) == [True, True, False, False]


def listing(ticks):
    """As `head` prints it."""
    stat = "{0} (a) b) S 1 1 1 0 -1 4194304 90 0 0 0 {1} 0 0 0 20 0 1 0\n"
    return "\n".join(
        f"==> /proc/{pid}/stat <==\n{stat.format(pid, used)}\n==> /proc/{pid}/cmdline <==\n{command}"
        for pid, (command, used) in enumerate(ticks.items(), start=1)
    )


@pytest.mark.parametrize(
    "command, ticks, gpus, kernels, is_at_work",
    [
        ("python\0train.py", 2, "0\n3\n", '[{"execution_state": "idle"}]', False),
        ("python\0train.py", 100, "", "", True),
        ("python\0train.py", 0, "0\n87\n", "", True),
        ("python\0train.py", 0, "[N/A]\n", '[{"execution_state": "idle"}, {"execution_state": "busy"}]', True),
        ("/usr/lib/ray/core/src/ray/gcs/gcs_server\0--port", 100, "", "", False),
        ("ray::IDLE", 100, "", "", False),
        ("ray::train", 100, "", "", True),
    ],
)
def test_work_is_the_users_own_cpu_a_gpu_or_a_busy_kernel(command, ticks, gpus, kernels, is_at_work):
    assert [each.ticks for each in processes.read(listing({command: 7}))] == [7]
    parts = [listing({"sh": 1, command: 500}) + "\n", listing({"sh": 1, command: 500 + ticks}) + "\n", gpus, kernels]
    assert inspection.read_use("[jobdeck:next]\n".join(parts).encode()).is_at_work == is_at_work

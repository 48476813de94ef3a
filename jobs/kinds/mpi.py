"""The head runs the entrypoint, whose `mpirun` starts the ranks on the workers. Its outcome is the job's."""

import re
from collections.abc import Sequence
from pathlib import Path

from jobs.kinds.base import SHELL, PodLayout, PodStatus, Program, kept_if_failed
from jobs.kinds.distributed import MISSING, LastLines, LedByHead, Report, sitecustomize, unless_set, workers_of
from jobs.spec.model import Group, JobSpec

AGENT = Path(__file__).with_name("mpi_agent.pl")
RANK_STARTER = AGENT.with_name("mpi_rank.sh")
PORT = 2222
HOSTFILE = "/tmp/jobdeck-hostfile"

_CHECK_IMAGE = f"""lacks() {{ echo "{MISSING}$1" | tee "$JOBDECK_TERMINATION_LOG"; exit 127; }}
case $(mpirun --version 2>&1) in *'Open MPI'* | *OpenRTE*) ;; *) lacks "Open MPI's mpirun" ;; esac
perl -MIO::Socket::IP -e '' 2>/dev/null || lacks Perl
export SHELL="${{SHELL:-$(command -v bash)}}"  # or mpirun warns of a user who has no name
exec "$@"
"""
# How Open MPI 4 and 5 name the rank that exited with an error, was killed, aborted, or did not finalize.
_FAILED = re.compile(r"Process name: \[\S*,(\d+)\]|process rank (\d+) with PID|ABORT was invoked on rank (\d+)")
_NOTE = re.compile(r"Rank (?P<rank>\d+) (starts|exited with code (?P<code>\d{1,3}))")  # by mpi_rank.sh
# Open MPI frames its messages. These are the ones that follow a rank's failure.
_BOX = re.compile(r"^-{74}$.*?^-{74}$", re.MULTILINE | re.DOTALL)
_FOLLOWS = re.compile(r"Primary job +terminated|failure of the peer")
_SETPGID = re.compile(r"^\[\S+\] plm:(rsh|ssh): Warning: setpgid.*", re.MULTILINE)  # of a harmless race
_LOST_PEER_CODE = 14  # with which Open MPI 5 aborts a rank whose peer has gone
_LOST_PEER = re.compile(r"^\[\S+\] \*{3} An error occurred in Socket closed(\n\[\S+\] \*{3}.*)*", re.MULTILINE)


class Mpi(LedByHead):
    label = "MPI"
    image_advice = "Use an image with Open MPI and Perl on its PATH. On Debian and Ubuntu, install openmpi-bin."

    def helper_files(self) -> dict[str, str]:
        return {path.name: path.read_text("utf-8") for path in (AGENT, RANK_STARTER)} | sitecustomize()

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        agent = ["perl", f"{layout.helper_dir}/{AGENT.name}", str(PORT)]
        env = unless_set(_settings(agent, layout), spec)
        start = ["/bin/sh", "-c", _CHECK_IMAGE, "sh", *agent]
        if group.role == "worker":
            # Ranks write to a terminal, so Python sends each line at once. Unbuffered, their words would be mixed.
            env |= unless_set({"PYTHONUNBUFFERED": ""}, spec)
            return Program([*start, "serve"], env, token_variable="JOBDECK_MPI_TOKEN", ready_port=PORT)
        hosts = [
            f"{layout.host(key, index)} slots={_slots(each)}\n"
            for key, each in workers_of(spec).items()
            for index in range(each.count)
        ]
        launch = ["launch", HOSTFILE, "".join(hosts), str(spec.start_timeout_s)]
        command = [*start, *launch, *kept_if_failed([*SHELL, spec.entrypoint], spec)]
        return Program(command, env, token_variable="JOBDECK_MPI_TOKEN")

    def reported_by(self, pod: PodStatus, pods: Sequence[PodStatus], last_lines: LastLines) -> Report | None:
        """The rank that mpirun names, unless that only lost another. Or else the first that exited with an error."""
        if pod.group != "head":
            return None
        notes = sorted(
            (time, found["rank"], found["code"] or "", each.name, each.label)
            for each in pods
            for time, text in last_lines.get(each.name, [])
            if (found := _NOTE.match(text))
        )
        named = [found[found.lastindex or 0] for _, text in last_lines[pod.name] if (found := _FAILED.search(text))]
        codes = {rank: int(code) for _, rank, code, _, _ in notes if code}
        # Where a rank left no note, mpirun's own code is that rank's. The sort keeps the order otherwise.
        ranks = sorted([*named, *codes], key=lambda rank: codes.get(rank, pod.exit_code) == _LOST_PEER_CODE)
        if not ranks:
            return None
        for _, rank, _, name, label in reversed(notes):
            if rank == ranks[0]:
                return Report(f"Rank {rank} failed first, in pod {label}.", name)
        return Report(f"Rank {ranks[0]} failed first.")

    def without_aftermath(self, lines: Sequence[str]) -> Sequence[str]:
        text = "\n".join(lines).replace("\N{REPLACEMENT CHARACTER}", "")  # Open MPI 5 prints a NUL after each box
        text = _BOX.sub(lambda box: "" if _FAILED.search(box[0]) or _FOLLOWS.search(box[0]) else box[0], text)
        return _SETPGID.sub("", _LOST_PEER.sub("", text)).splitlines()


def _slots(group: Group) -> int:
    return int(group.advertised.get("slots", 0)) or group.pod.gpu or group.whole_cpus


def _settings(agent: Sequence[str], layout: PodLayout) -> dict[str, str]:
    remote_shell, rank_starter = " ".join([*agent, "run"]), f"/bin/sh {layout.helper_dir}/{RANK_STARTER.name}"
    by_name_in_versions_4_and_5 = {
        ("orte_default_hostfile", "prte_default_hostfile"): HOSTFILE,
        ("orte_keep_fqdn_hostnames", "prte_keep_fqdn_hostnames"): "1",
        ("plm_rsh_agent", "plm_ssh_agent"): remote_shell,
        ("orte_fork_agent", "odls_base_exec_agent"): rank_starter,
        # Pods see all the cores of their node, and each would bind its ranks to the same first ones.
        ("hwloc_base_binding_policy", "hwloc_default_binding_policy"): "none",
    }
    env = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    env["OMPI_MCA_regx"] = "naive"  # Open MPI 4 otherwise abbreviates host names, and garbles some with many digits
    for (old, new), value in by_name_in_versions_4_and_5.items():
        env |= {f"OMPI_MCA_{old}": value, f"PRTE_MCA_{new}": value}
    return env

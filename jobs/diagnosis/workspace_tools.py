"""What a workspace's image has, and what to add where it lacks something."""

from datetime import datetime

from jobs.diagnosis.finding import Finding
from jobs.spec.model import Frozen

IDLE = "workspace-idle"


class Inspection(Frozen):
    attempt_name: str
    at: datetime
    user: str  # blank if the image has no name for the id that it runs as
    programs: list[str]  # of those that a workspace uses
    home_entries: list[str]  # the first few, without hidden ones
    home_entry_count: int

    @property
    def has_jupyter(self) -> bool:
        return "jupyter-lab" in self.programs

    @property
    def has_ssh(self) -> bool:
        return "sshd" in self.programs and bool(self.user)


def findings(inspection: Inspection) -> list[Finding]:
    found = []
    if not inspection.has_jupyter:
        fix = "Install it in the image, or run this in the workspace's terminal: pip install --user jupyterlab"
        found.append(Finding("no-jupyterlab", "JupyterLab is not installed.", fix))
    if "sshd" not in inspection.programs:
        fix = "Add the packages openssh-server and rsync to the image. The terminal works without them."
        found.append(Finding("no-sshd", "No SSH server is installed, so SSH, rsync and VS Code cannot connect.", fix))
    elif not inspection.user:
        message = "The image's /etc/passwd has no user with the id that the workspace runs as, and SSH needs one."
        found.append(Finding("no-ssh-user", message, "Add one with useradd, and make it the image's USER."))
    elif "rsync" not in inspection.programs:
        found.append(Finding("no-rsync", "The image has no rsync.", "Add the package rsync to it. SSH works without."))
    return found


def stopped_as_idle(length: str) -> Finding:
    return Finding(IDLE, f"Stopped after it had been idle for {length}.", "Start it again. Its home folder is kept.")

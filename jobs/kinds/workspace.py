"""What a workspace adds to a batch or Ray job: a home folder on a volume of its own, and JupyterLab as the command."""

from jobs.spec.model import Group, JobSpec

HOME_DIR = "/jobdeck/home"
HOME_VARIABLE, JUPYTER_PORT_VARIABLE = "JOBDECK_HOME", "JOBDECK_JUPYTER_PORT"
JUPYTER_PORT, TOKEN_VARIABLE = 8888, "JUPYTER_TOKEN"

# As the shell spells it. On a Ray head, the command begins only once Ray is up.
STARTED_FILE = '"${TMPDIR:-/tmp}/jobdeck-started-$JOBDECK_JOB_ID-$JOBDECK_ATTEMPT"'
OPEN_HOME = f"chmod a+rwx {HOME_DIR} 2>/dev/null; true"  # only this workspace's pods mount it
# Only what its owner starts gets this home. Ray's own processes keep the image's.
ENTER_HOME = f"""if [ "${HOME_VARIABLE}" ]; then
  export HOME="${HOME_VARIABLE}" PATH="${HOME_VARIABLE}/.local/bin:$PATH" SHELL="$(command -v bash || echo /bin/sh)"
  export JUPYTER_RUNTIME_DIR="${{TMPDIR:-/tmp}}/jupyter-runtime"
  cd
fi
"""
# A shell's background command ignores SIGINT, and JupyterLab's terminals would inherit that.
_WITH_SIGINT = "import os, signal, sys; signal.signal(2, signal.SIG_DFL); os.execvp(sys.argv[1], sys.argv[1:])"
ENTRYPOINT = f"""if ! mkdir -p "${HOME_VARIABLE}/.jobdeck"; then
  echo "The home folder cannot be written. An operator can set fs_group in the queue's pod profile."
  exit 1
fi
for name in .bashrc .profile; do
  [ -e "${HOME_VARIABLE}/$name" ] || cp "$HOME/$name" "${HOME_VARIABLE}" 2>/dev/null
done
{ENTER_HOME}export {TOKEN_VARIABLE}="${{RAY_AUTH_TOKEN:-${TOKEN_VARIABLE}}}"
trap 'exit 0' TERM
: >{STARTED_FILE}
echo "The workspace is running. Its home folder is $HOME."
# It may be installed later, and it is started again if it ends.
while :; do
  if command -v jupyter-lab >/dev/null; then
    "$(command -v python3 || echo python)" -c '{_WITH_SIGINT}' jupyter-lab --no-browser --allow-root \\
      --ip=127.0.0.1 --port="${JUPYTER_PORT_VARIABLE}" --ServerApp.port_retries=0 --log-level=WARN \\
      --ServerApp.allow_remote_access=True --ServerApp.root_dir="$HOME"
  fi
  sleep 2 &
  wait
done
"""


def has_home(spec: JobSpec, group: Group) -> bool:
    """The volume may reach only one node, so Ray's workers do without it."""
    return spec.home is not None and group.name == spec.groups[0].name

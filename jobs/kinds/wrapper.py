"""The shell script that is the first process of each container that Jobdeck makes, and the marks that it leaves."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jobs.kinds import relay
from jobs.kinds.object_metadata import without_comments
from jobs.kinds.output_sidecar import HAS_OUTPUTS, OUTPUT_DIR, POD_DIR

# In its output, so that a log can be seen to be whole: at the start and at the end of each of the two streams.
START, END = "[jobdeck:start]", "[jobdeck:end]"
# In its termination message.
TERMINATED, OUT_OF_MEMORY, NOT_FOR_MEMORY = "[jobdeck:sigterm]", "[jobdeck:oom]", "[jobdeck:sigkill]"
LEFT_OUTPUTS = "[jobdeck:outputs]"

# A user that the image does not know has no home, and no name, which PyTorch asks for.
FIND_HOME = 'case $HOME in / | /root) [ -w "$HOME" ] || export HOME=/tmp USER="${USER:-user}" ;; esac'

_COMMENTED = f"""echo '{START}'
echo '{START}' >&2
{FIND_HOME}
{relay.start(END)}
mark() {{ echo "$1" >>/dev/termination-log; }} 2>/dev/null
# A first process ignores SIGTERM unless it asks for it, and a shell does not pass it on.
trap 'stopping=1; trap "" TERM; [ $$ = 1 ] && kill -TERM EVERYONE || kill -TERM $command' TERM
# `output_sidecar` explains these files.
listener=
if [ -d {POD_DIR} ]; then
  mkdir -m 777 {OUTPUT_DIR}
  mkfifo {POD_DIR}/running {POD_DIR}/stop 2>/dev/null && exec 5<>{POD_DIR}/running 6<>{POD_DIR}/stop && echo >&5
  : >{POD_DIR}/started
fi
# In a session of its own, the command cannot signal this script by `kill 0`.
# It gets one stream, since the runtime would put the lines of two out of order, and the last one tells why it failed.
$(command -v setsid) "$@" >&3 2>&3 3>&- 5>&- 6>&- &
command=$!
if [ -p {POD_DIR}/stop ]; then
  [ $$ = 1 ] && everyone=-1 || everyone=$command
  (trap '' TERM; exec 3>&- 5>&-; read -r line <&6 && kill -TERM $$ && read -r line <&6 && kill -KILL $everyone) &
  listener=$!
fi >/dev/null 2>&1
wait $command
status=$?
if [ "$stopping" ]; then
  wait $command 2>/dev/null
  # If the signal simply killed the command, as it does a shell, its children have the rest of the time.
  if [ $? = 143 ] && [ $$ = 1 ]; then
    # The shell of a terminal ignores SIGTERM. It has no parent in the container.
    for file in /proc/[0-9]*/stat; do
      read -r pid name state parent rest <$file && [ $parent = 0 ] && [ $pid != 1 ] && kill -HUP $pid
    done 2>/dev/null
    # The relay ends with the last of them.
    exec 3>&1
    has_others() {{
      for each in /proc/[0-9]*; do [ $each = /proc/1 ] || [ $each = /proc/$listener ] || return 0; done
      return 1
    }}
    while has_others; do sleep 1; done
  fi
  # A trainer that saves its work and exits with 0 has not finished, and the Job must not count it as complete.
  status=143
  mark '{TERMINATED}'
fi
trap '' TERM
if [ $status = 137 ]; then
  for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    while read -r key count; do
      case $key:$count in oom_kill:0) mark '{NOT_FOR_MEMORY}' ;; oom_kill:*) mark '{OUT_OF_MEMORY}' ;; esac
    done <$file
  done 2>/dev/null
fi
echo '{END}' >&3 2>/dev/null || echo '{END}'
[ "$relay" ] && wait $relay
echo '{END}' >&2
# containerd drops what is still in its pipes when a container exits. They hold about 128 KiB.
written=999999
{{ while read -r key count; do [ $key = wchar: ] && written=$count; done </proc/$$/io; }} 2>/dev/null
if [ $written -gt 32768 ]; then sleep 2; elif [ $written -gt 2048 ]; then sleep 0.5 || sleep 1; fi 2>/dev/null
if [ -d {POD_DIR} ]; then
  {HAS_OUTPUTS} && mark '{LEFT_OUTPUTS}'
  true >{POD_DIR}/ended
fi
exit $status
"""
_SCRIPT = without_comments(_COMMENTED)


def around(command: Sequence[str], *, relays_stop: bool = False) -> list[str]:
    """SIGTERM goes to every process, so that a job can save its work, or only to a command that passes it on."""
    return ["/bin/sh", "-c", _SCRIPT.replace("EVERYONE", "$command" if relays_stop else "-1"), "init", *command]


def is_in(pod_spec: Mapping[str, Any]) -> bool:
    return any(TERMINATED in word for each in pod_spec.get("containers", []) for word in each.get("command", []))


def without_marks(message: str) -> str:
    return re.sub(r"\[jobdeck:\w+\]\n?", "", message)

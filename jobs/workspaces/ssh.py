"""SSH into a workspace. Each connection gets an sshd of its own on standard input and output, so no port is open."""

from typing import Annotated

from pydantic import BaseModel, Field

from jobdeck.errors import InputError
from jobs.access import entering
from jobs.access.entering import EnteredPod
from jobs.access.sockets import StreamSocket
from jobs.backends.streams import Stream
from jobs.models import Job, Workspace
from jobs.workspaces.inspection import FIND_SSHD
from portal.core.models import User

# sshd starts each session with an empty environment, and in the home of /etc/passwd. This gives it the workspace's.
_SESSION = """. "${0%/*}/environment"
cd
case $SSH_ORIGINAL_COMMAND in
  '') exec "$SHELL" -i ;;
  internal-sftp*)
    for server in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do
      [ -x $server/sftp-server ] && exec $server/sftp-server
    done ;;
  *) exec "$SHELL" -c "$SSH_ORIGINAL_COMMAND" ;;
esac
"""
_SERVE = f"""sshd=$({FIND_SSHD}) || {{ echo 'The image has no sshd. Add openssh-server to it.' >&2; exit 1; }}
folder=$(mktemp -d) || exit
trap 'rm -rf "$folder"' EXIT
trap exit HUP TERM
(unset TERM PWD OLDPWD; export LANG="${{LANG:-C.UTF-8}}"; export -p) >"$folder/environment"
printf %s "$2" >"$folder/session"
printf 'command="/bin/sh %s/session" %s\\n' "$folder" "$1" >"$folder/authorized_keys"
ssh-keygen -q -t ed25519 -N '' -f "$folder/host_key" </dev/null >&2 || exit
mkdir -p /run/sshd 2>/dev/null
"$sshd" -i -e -f /dev/null -h "$folder/host_key" -o AuthorizedKeysFile="$folder/authorized_keys" -o StrictModes=no \\
  -o AuthenticationMethods=publickey -o PrintMotd=no -o LogLevel=FATAL -o 'Subsystem=sftp internal-sftp'
"""


class SshRequest(BaseModel):
    public_key: Annotated[str, Field(pattern=r"^[-\w@.]+ [\w+/=]+$", max_length=4000)]


class SshSocket(StreamSocket):
    def find_job(self, user: User) -> Job:
        """The job of the start that it connected to."""
        if not hasattr(self, "_workspace"):
            self._workspace = Workspace.objects.find(self.scope["url_route"]["kwargs"]["name"], user)
        return entering.find_job(self._workspace.job_id, user)

    async def open(self, request: bytes) -> tuple[EnteredPod, Stream]:
        key = SshRequest.model_validate_json(request).public_key
        if self._workspace.job.is_final:
            raise InputError(f"Workspace {self._workspace} is stopped. Run: jobdeck workspace start {self._workspace}")
        pod = await self.enter("connected by SSH", "", "sshd")
        return pod, await pod.open_exec(["/bin/sh", "-c", _SERVE, "sh", key, _SESSION])

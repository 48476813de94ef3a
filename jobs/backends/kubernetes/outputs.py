"""Reading a pod's output folder through one shell in its sidecar. It needs no tar, which small images lack."""

import contextlib
import os
import re
import secrets
import shlex
from collections.abc import Callable, Iterator, Sequence

from jobdeck.text.amounts import say_memory
from jobdeck.text.pieces import Reader
from jobs.backends.base import Refused, Unavailable
from jobs.backends.kubernetes.api import Api
from jobs.backends.kubernetes.exec_session import ExecSession
from jobs.backends.outputs import MOST_ENTRIES, Entry, StillRunning
from jobs.kinds import output_sidecar

_BLOCK = 2**20
_NAMES_AT_ONCE = 200
_MOST_LISTING_BYTES = 2**26
_SLOWEST_BYTES_PER_S = 2**20  # of sha256sum, in a sidecar with the least CPU
_FOLDER = b"outputs/"
# It prints a letter and a path for each: f for a file, x for an executable one, and o for any other but an open folder.
_TELL = f"""for path; do
  kind=o
  if [ -L "$path" ]; then
    [ -f "$path" ] && case $(readlink -f "$path") in {output_sidecar.OUTPUT_DIR}/*) kind=f ;; esac
  elif [ -f "$path" ]; then
    kind=f
  elif [ ! -e "$path" ] || {{ [ -d "$path" ] && [ -r "$path" ] && [ -x "$path" ]; }}; then
    continue
  fi
  [ -r "$path" ] || kind=o
  [ $kind = f ] && [ -x "$path" ] && kind=x
  printf '%s%s\\000' $kind "$path"
done"""
# The top comes first, in case there are too many. Without find, a folder's names have to fit into the sidecar's memory.
_LIST = f"""tell() {{ {_TELL}; }}
walk() {{
  tell "$1"/* "$1"/.[!.]* "$1"/..?*
  for path in "$1"/*/ "$1"/.[!.]*/ "$1"/..?*/; do [ -d "$path" ] && [ ! -L "${{path%/}}" ] && walk "${{path%/}}"; done
}}
if command -v find >/dev/null; then
  for depth in '-maxdepth 1' '-mindepth 2'; do find outputs $depth -exec sh -c {shlex.quote(_TELL)} sh {{}} +; done
else
  tell outputs
  [ -L outputs ] || walk outputs
fi 2>/dev/null | head -c {_MOST_LISTING_BYTES}"""
_LACKING = "for each in cat dd stat sha256sum; do command -v $each >/dev/null || echo $each; done"


@contextlib.contextmanager
def opened(api: Api, pod_path: str, *, is_done: bool, keep_alive: Callable[[], object]) -> Iterator["PodFolder"]:
    """Unless it `is_done`, the sidecar is asked. The status of a pod that is being ended says nothing of that."""
    with api.connect_to(f"{pod_path}/exec", output_sidecar.NAME, ["/bin/sh"], "stdout") as socket:
        folder = PodFolder(session := ExecSession(socket, keep_alive))
        try:
            if not (is_done or folder.ask("[ ! -e ended ] || echo yes")):
                raise StillRunning
            yield folder
        except EOFError:
            raise Unavailable(f"The connection to the pod was lost. {session.complaint}".strip()) from None


class PodFolder:
    def __init__(self, session: ExecSession) -> None:
        self._session, self._printed = session, Reader(session.output())
        self._end = secrets.token_hex().encode()  # of an answer

    def ask(self, script: str, size: int = 0) -> bytes:
        """What it prints. `size` is how many bytes it has to read first."""
        self._run(script, size)
        return self._printed.until(self._end, _MOST_LISTING_BYTES + _BLOCK)

    def _run(self, script: str, size: int = 0) -> None:
        self._session.extra_patience_s = size / _SLOWEST_BYTES_PER_S
        lines = f"cd {output_sidecar.POD_DIR}; true >busy\n{{ {script}\n}} </dev/null || exit\n"
        self._session.send(os.fsencode(lines) + b"printf %s\n" % self._end)

    def _stream(self, script: str, skipped: int, size: int) -> Iterator[bytes]:
        self._run(script)
        self._printed.seek(self._printed.tell() + skipped)
        yield from self._printed.take(size)
        self._printed.until(self._end, _BLOCK)

    def entries(self) -> list[Entry]:
        printed = self.ask(_LIST)
        listed = printed.split(b"\0", MOST_ENTRIES + 1)[:-1]
        if len(printed) == _MOST_LISTING_BYTES and len(listed) <= MOST_ENTRIES:
            raise Refused(f"Their paths together are longer than {say_memory(_MOST_LISTING_BYTES)}.")
        kinds = (b"f" + _FOLDER, b"x" + _FOLDER)  # a file in the folder's own place is not in it
        found = [Entry(each[1:].removeprefix(_FOLDER), 0, each[:1] == b"x", each.startswith(kinds)) for each in listed]
        files, sizes = [each for each in found if each.is_file], list[bytes]()
        if files and (lacking := self.ask(_LACKING).decode(errors="replace").split()):
            raise Refused(f"The job's image lacks {' and '.join(lacking)}.")
        for start in range(0, len(files), _NAMES_AT_ONCE):
            sizes += self.ask(f"stat -L -c %s {_words(files[start : start + _NAMES_AT_ONCE])}").split()
        if len(sizes) != len(files) or not all(each.isdigit() and len(each) < 19 for each in sizes):
            raise Refused("The image's stat does not give the sizes of files.")
        sized = [file._replace(size=int(size)) for file, size in zip(files, sizes, strict=True)]
        return sized + [each for each in found if not each.is_file]

    def read(self, files: Sequence[Entry]) -> Iterator[bytes]:
        return self._stream(f"cat {_words(files)}", 0, sum(each.size for each in files))

    def read_range(self, file: Entry, start: int, end: int) -> Iterator[bytes]:
        first, last = start // _BLOCK, (end - 1) // _BLOCK
        script = f"dd bs={_BLOCK} skip={first} count={last - first + 1} if={_words([file])} 2>/dev/null"
        return self._stream(script, start % _BLOCK, end - start)

    def checksums(self, files: Sequence[Entry]) -> list[str]:
        printed = self.ask(f"sha256sum {_words(files)}", sum(each.size for each in files))
        return [each.decode() for each in re.findall(rb"(?m)^\\?([0-9a-f]{64}) [ *]outputs/", printed)]

    def release(self) -> None:
        with contextlib.suppress(EOFError):  # the sidecar may end before this is answered
            self.ask("true >collected; true >ended")


def _words(files: Sequence[Entry]) -> str:
    return shlex.join(os.fsdecode(_FOLDER + each.name) for each in files)

"""A job that resumes another starts with a copy of its checkpoint folder. Neither can then spoil the other's."""

from jobs.kinds.base import LaunchSpec

CONTAINER = "resume"
EMPTY = "There is nothing to resume from."

# The first pod copies, and the others wait. The folder gets its name only when it is whole, so a later attempt
# either finds it or copies anew. What follows the three arguments is run afterwards.
_SCRIPT = f"""from=$1 to=$2 copies=$3 part=; shift 3
trap 'kill $! 2>/dev/null; wait; [ -z "$part" ] || rm -rf "$part"; exit 143' TERM
fail() {{ echo "$1" | tee "$JOBDECK_TERMINATION_LOG"; exit 1; }}
if [ ! -d "$to" ] && [ "$copies" ] && [ "${{JOBDECK_INDEX:-0}}" = 0 ]; then
  [ "$(ls -A "$from" 2>/dev/null)" ] || fail "{EMPTY}"
  part=$to.part-$JOBDECK_ATTEMPT
  rm -rf "$to".part-*
  said=$(mkdir "$part" 2>&1) || fail "$said"
  keep=; touch -r "$from" "$part" 2>/dev/null && keep=p  # a share that Windows serves may keep no times
  cp -RP$keep "$from/." "$part" 2>"$JOBDECK_TERMINATION_LOG" &
  if ! wait $!; then
    said=$(grep -v preserv "$JOBDECK_TERMINATION_LOG" | head -n 1)
    rm -rf "$part"
    fail "${{said:-cp failed}}"
  fi
  : >"$JOBDECK_TERMINATION_LOG"
  find "$part" -type l 2>/dev/null | while IFS= read -r link; do  # or it would lead back into the old folder
    target=$(readlink "$link")
    case $target/ in "$from"/*) ln -sfn "$to${{target#"$from"}}" "$link" ;; esac
  done
  chmod a+rwx "$part" 2>/dev/null
  mv "$part" "$to" || exit
fi
until [ -d "$to" ]; do sleep 0.2 2>/dev/null || sleep 1; done
exec "$@"
"""


def command(launch: LaunchSpec, group_key: str, source: str, target: str) -> list[str]:
    copies = group_key == next(key for key, group in launch.groups.items() if group.count)
    return ["/bin/sh", "-c", _SCRIPT, "sh", source, target, "yes" * copies]

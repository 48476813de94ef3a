# skypilot_start.sh SETUP RUN: runs the two scripts of a SkyPilot task as SkyPilot does, each in its own shell.
barrier=${0%/*}/skypilot_barrier.pl
shell=$(command -v bash || echo /bin/sh)

fail() { echo "$1" | tee "$JOBDECK_TERMINATION_LOG"; exit "$2"; }

# SkyPilot's shells are interactive, and a setup counts on that when it adds to ~/.bashrc. Such a shell would ignore
# SIGTERM, so only its variables are taken. The task's own win over them.
start='
if [ "$BASH_VERSION" ]; then
  if [ -f ~/.bashrc ]; then
    eval "$(
      "$BASH" -ic "unset PWD OLDPWD SHLVL; export -p >&3" 3>&1 >/dev/null 2>&1 </dev/null
      [ -z "$JOBDECK_OWN_VARIABLES" ] || declare -p $JOBDECK_OWN_VARIABLES
    )" 2>/dev/null
  fi
  # With set -a, the scripts that it starts can call conda activate too.
  command -v conda >/dev/null && { set -a; . "$(conda info --base)/etc/profile.d/conda.sh"; set +a; } >/dev/null 2>&1
fi
eval "set --; $1"'

[ -w "$HOME" ] || export HOME="${TMPDIR:-/tmp}"
if [ -z "$JOBDECK_HAS_WORKDIR" ]; then
  mkdir -p ~/sky_workdir
elif [ -d ~/sky_workdir ] && [ ! -L ~/sky_workdir ]; then
  cp -R . ~/sky_workdir
else
  ln -sfn "$PWD" ~/sky_workdir
fi && cd ~/sky_workdir || fail "The folder ~/sky_workdir could not be made." 1

if [ "$SKYPILOT_NUM_NODES" != 1 ]; then
  perl -MIO::Socket::IP -e '' 2>/dev/null || fail "Missing from the image: Perl" 127
  addresses=$(perl "$barrier" "$JOBDECK_START_TIMEOUT") || fail "${addresses:-The nodes could not find each other.}" 1
else
  case $JOBDECK_BARRIER in 127.*) ;; *) addresses=$(hostname -i 2>/dev/null) ;; esac
  addresses=${addresses%% *}
fi
export SKYPILOT_NODE_IPS="${addresses:-127.0.0.1}" SKYPILOT_NODE_RANK="$JOBDECK_INDEX"
export SKYPILOT_SETUP_NODE_IPS="$SKYPILOT_NODE_IPS" SKYPILOT_SETUP_NODE_RANK="$JOBDECK_INDEX"
export SKYPILOT_TASK_ID="$JOBDECK_JOB_ID"
export SKYPILOT_CLUSTER_INFO="{\"cluster_name\": \"$JOBDECK_JOB_ID\", \"cloud\": \"Kubernetes\", \"region\": null, \"zone\": null}"

if [ "$1" ]; then
  # This shell outlives a SIGTERM, so that the setup has its grace period.
  trap 'exit 143' TERM
  "$shell" -c "$start" setup "$1" || fail "Its setup failed, so run was not started." $?
  trap - TERM
  # With no time limit: if another node's setup fails, Jobdeck stops this one.
  if [ "$SKYPILOT_NUM_NODES" != 1 ]; then
    addresses=$(perl "$barrier" 0) || fail "${addresses:-The nodes could not find each other.}" 1
  fi
fi
exec "$shell" -c "$start" run "$2"

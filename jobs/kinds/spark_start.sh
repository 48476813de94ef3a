# Starts Spark in one pod of a job. It is written for bash, as Spark's own commands are.
#
#   spark_start.sh head WORKERS COMMAND...  starts the master, waits for all the workers, then becomes the command
#   spark_start.sh worker CORES MEMORY      runs a worker
master_host=${JOBDECK_SPARK_MASTER%:*} port=${JOBDECK_SPARK_MASTER##*:}
own_host=$HOSTNAME.${master_host#*.}
own_dir=$(mktemp -d) || exit

fail() { echo "$1" | tee "$JOBDECK_TERMINATION_LOG"; exit "$2"; }

lacks() { fail "Missing from the image: $1" 127; }

await() { # await HOST COMMAND...
  until "${@:2}" &>/dev/null; do
    ((SECONDS < JOBDECK_START_TIMEOUT)) || fail "No answer from $1" 1
    sleep 0.5
  done
}

listens() { timeout 5 bash -c ": </dev/tcp/$1/$port"; }

find_spark() {
  command -v "${JAVA_HOME:+$JAVA_HOME/bin/}java" >/dev/null || lacks Java
  local package='from importlib.util import find_spec; print(find_spec("pyspark").submodule_search_locations[0])'
  [[ $SPARK_HOME ]] || SPARK_HOME=$("${PYSPARK_PYTHON:-python3}" -c "$package" 2>/dev/null)
  export SPARK_HOME=${SPARK_HOME:-/opt/spark}
  [[ -x $SPARK_HOME/bin/spark-class ]] || lacks Spark
  # In apache/spark, neither the commands nor pyspark are on a path.
  export PATH=$PATH:$SPARK_HOME/bin
  for archive in "$SPARK_HOME"/python/lib/*.zip; do export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$archive; done
}

name_user() { # Hadoop's libraries, which Spark always uses, refuse a user who has no name
  id -un &>/dev/null && return
  echo "spark:x:$(id -u):$(id -g)::$own_dir:/bin/sh" >"$own_dir/passwd"
  echo "spark:x:$(id -g):" >"$own_dir/group"
  export NSS_WRAPPER_PASSWD=$own_dir/passwd NSS_WRAPPER_GROUP=$own_dir/group
  export LD_PRELOAD=libnss_wrapper.so${LD_PRELOAD:+:$LD_PRELOAD}
  id -un &>/dev/null && return
  unset LD_PRELOAD
  lacks "a name for user $(id -u), or libnss-wrapper to make one up"
}

configure() { # in a copy of the image's own settings. Of two lines with one name, the later counts.
  local images=${SPARK_CONF_DIR:-$SPARK_HOME/conf}
  export SPARK_CONF_DIR=$own_dir/conf
  mkdir "$SPARK_CONF_DIR"
  cp -RL "$images"/* "$SPARK_CONF_DIR" 2>/dev/null
  rm -f "$SPARK_CONF_DIR/spark-defaults.conf"
  printf '%s\n' "$JOBDECK_SPARK_DEFAULTS" "$(cat "$images/spark-defaults.conf" 2>/dev/null)" "$JOBDECK_SPARK_SETTINGS" \
    "spark.authenticate.secret=$JOBDECK_SPARK_SECRET" >"$SPARK_CONF_DIR/spark-defaults.conf"
  # Spark's web pages ask for no secret. They listen on this address, where only the portal reaches them.
  export SPARK_LOCAL_IP=127.0.0.1
  export SPARK_DAEMON_MEMORY=${SPARK_DAEMON_MEMORY:-256m}
}

show_executors_output() { # a worker writes it to files
  local -A shown
  while sleep 1; do
    for file in "$own_dir"/work/*/*/std{out,err}; do
      [[ -e $file && -z ${shown[$file]} ]] || continue
      shown[$file]=1
      tail -n +1 -f "$file" &
    done
  done
}

# A daemon's log is shown only if it fails. Otherwise each job would end with pages of its workers' calls for the master.
run_daemon() { # run_daemon CLASS ARGUMENT...
  spark-class "org.apache.spark.deploy.$1" --host "$own_host" --port "$port" "${@:2}" &>"$own_dir/daemon.log"
  local code=$?
  tail -n 50 "$own_dir/daemon.log"
  return $((code ? code : 1))
}

listens_or_ended() { listens "$master_host" || ! kill -0 "$1"; }

start_head() {
  if [[ $1 ]]; then
    echo "Starting Spark's master, and waiting for the workers."
    run_daemon master.Master &
    await "$master_host" listens_or_ended $!
    kill -0 $! 2>/dev/null || fail "Spark's master could not start." 1
  fi
  for worker in $1; do await "$worker" listens "$worker"; done
  exec "${@:2}"
}

start_worker() {
  await "$master_host" listens "$master_host"
  show_executors_output &
  run_daemon worker.Worker --cores "$1" --memory "$2" --work-dir "$own_dir/work" "spark://$JOBDECK_SPARK_MASTER"
}

find_spark
name_user
configure
await "the cluster's DNS" getent hosts "$own_host"
"start_$1" "${@:2}"

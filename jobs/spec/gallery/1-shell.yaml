title: Shell command
description: Run a command in one pod, or the same command in many.
icon: terminal-2
default_image: debian:12-slim
parameters:
  command:
    type: command
    required: true
    help: It runs in bash, or in sh when the image has no bash.
    default: |
      echo "Hello from pod $JOBDECK_INDEX"
      for n in 1 2 3 4 5; do echo "step $n"; sleep 1; done
  pods: {type: integer, default: 1, min: 1, required: true, section: Size, help: Each has its own JOBDECK_INDEX.}
  cpu: {type: quantity, label: CPU per pod, default: 0.25, required: true, section: Size, help: "Cores, such as 2 or 0.5."}
  memory: {type: quantity, label: Memory per pod, default: 256Mi, required: true, section: Size, help: Such as 512Mi or 8Gi.}
  gpu: {type: integer, label: GPUs per pod, default: 0, min: 0, section: Size}
  image: {type: image, section: Environment, help: "Blank means the queue's default image, or debian:12-slim."}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  start_timeout: {type: duration, label: Start within, default: 30m, section: Limits, help: How long its pods may take to start.}
  keep_failed: {type: duration, label: Keep failed pods, section: Limits, help: "To look inside, such as 10m. They are charged as usual."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: shell
kind: batch
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
keep_failed_s: ${keep_failed}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
entrypoint: ${command}
env_vars: ${env}
compute_config:
  worker_nodes:
    - name: main
      required_resources: {CPU: ${cpu}, memory: ${memory}, GPU: ${gpu}}
      max_nodes: ${pods}
  flags:
    workload_starting_timeout: ${start_timeout}

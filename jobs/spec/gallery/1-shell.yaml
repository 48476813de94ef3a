name: shell
title: Shell command
description: Run a command in one pod, or the same command in many.
icon: terminal-2
default_image: debian:12-slim
parameters:
  name: {label: Name, default: shell-command, required: true}
  command:
    type: command
    label: Command
    required: true
    help: It runs in bash, or in sh when the image has no bash.
    default: |
      echo "Hello from pod $JOBDECK_INDEX"
      for n in 1 2 3 4 5; do echo "step $n"; sleep 1; done
  pods: {type: integer, label: Pods, default: 1, required: true, section: Size, help: Each has its own JOBDECK_INDEX.}
  cpu: {type: quantity, label: CPU per pod, default: 0.25, required: true, section: Size, help: "Cores, such as 2 or 0.5."}
  memory: {type: quantity, label: Memory per pod, default: 256Mi, required: true, section: Size, help: Such as 512Mi or 8Gi.}
  gpu: {type: integer, label: GPUs per pod, default: 0, section: Size}
  image: {type: image, label: Image, section: Environment, help: "Blank means the queue's default image, or debian:12-slim."}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  max_retries: {type: integer, label: Retries, default: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  start_timeout: {type: duration, label: Start within, default: 30m, section: Limits, help: How long its pods may take to start.}
  priority: {type: integer, label: Priority, default: 0, section: Limits, help: Higher runs first in its queue.}
job:
  name: ${name}
  kind: batch
  priority: ${priority}
  max_retries: ${max_retries}
  timeout_s: ${timeout}
  image_uri: ${image}
  env_vars: ${env}
  entrypoint: ${command}
  compute_config:
    worker_nodes:
      - name: main
        required_resources: {CPU: "${cpu}", memory: "${memory}", GPU: "${gpu}"}
        max_nodes: ${pods}
    flags:
      workload_starting_timeout: ${start_timeout}

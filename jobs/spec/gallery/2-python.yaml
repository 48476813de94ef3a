title: Python script
description: Type a script or upload one, and run it.
icon: brand-python
default_image: python:3.12-slim
parameters:
  script:
    type: file
    help: Saved as main.py in the working directory. Leave it empty when an upload has main.py.
    default: |
      import random

      inside = 0
      for darts in range(1, 2_000_001):
          inside += random.random() ** 2 + random.random() ** 2 < 1
          if darts % 250_000 == 0:
              print(f"{darts:>9,} darts: pi is about {4 * inside / darts:.5f}")
  arguments: {type: command, help: "As on a command line, such as --epochs 3."}
  pods: {type: integer, default: 1, min: 1, required: true, section: Size, help: Each has its own JOBDECK_INDEX.}
  cpu: {type: quantity, label: CPU per pod, default: 0.5, required: true, section: Size, help: "Cores, such as 2 or 0.5."}
  memory: {type: quantity, label: Memory per pod, default: 512Mi, required: true, section: Size, help: Such as 512Mi or 8Gi.}
  gpu: {type: integer, label: GPUs per pod, default: 0, min: 0, section: Size}
  entrypoint: {type: command, default: python3 main.py, required: true, section: Environment, help: The arguments come after it.}
  image: {type: image, section: Environment, help: "Blank means the queue's default image, or python:3.12-slim."}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  start_timeout: {type: duration, label: Start within, default: 30m, section: Limits, help: How long its pods may take to start.}
  keep_failed: {type: duration, label: Keep failed pods, section: Limits, help: "To look inside, such as 10m. They are charged as usual."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: python
kind: batch
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
keep_failed_s: ${keep_failed}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
entrypoint: ${entrypoint} ${arguments}
files:
  main.py: ${script}
env_vars: ${env}
compute_config:
  worker_nodes:
    - name: main
      required_resources: {CPU: ${cpu}, memory: ${memory}, GPU: ${gpu}}
      max_nodes: ${pods}
  flags:
    workload_starting_timeout: ${start_timeout}

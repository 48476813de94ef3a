title: Ray CPU batch
description: Work through millions of small items on many CPU workers, in batches.
icon: cpu
default_image: rayproject/ray:2.61.0
parameters:
  script:
    type: file
    label: Driver script
    help: Saved as main.py in the working directory. Leave it empty when your code is in the image or an upload.
    default: |
      import hashlib
      import itertools
      import os
      import ray

      ITEMS = range(2_000_000)
      BATCH_SIZE = 50_000  # a task for each item would flood Ray's scheduler
      TASKS_PER_CPU = 2

      ray.init()

      @ray.remote(memory=int(os.environ.get("TASK_MEMORY_MIB", 0)) * 2**20)
      def process(batch):
          return sum(hashlib.sha256(str(item).encode()).digest()[0] == 0 for item in batch)

      items = iter(ITEMS)
      batches = iter(lambda: list(itertools.islice(items, BATCH_SIZE)), [])
      pending, done, found = [], 0, 0
      while True:
          # Asked each time round, so that the window grows as workers join.
          window = max(1, int(TASKS_PER_CPU * ray.cluster_resources().get("CPU", 0)))
          pending += map(process.remote, itertools.islice(batches, max(0, window - len(pending))))
          if not pending:
              break
          finished, pending = ray.wait(pending, timeout=2)
          for result in ray.get(finished):
              done, found = done + 1, found + result
              print(f"batch {done} done, window {window}")
      print(f"found {found}")
  entrypoint: {type: command, default: python main.py, required: true, help: It runs on the head as the Ray job.}
  task_memory_mib:
    type: integer
    label: Memory per task, MiB
    min: 1
    help: Reserved, as TASK_MEMORY_MIB.
  sized_by: {type: choice, label: Size each worker by, choices: [resources, instance type], default: resources, required: true, section: Workers}
  market: {type: choice, choices: [ON_DEMAND, SPOT, PREFER_SPOT], section: Workers, help: Spot machines cost less and can be taken away.}
  instance_type: {type: instance_type, default: m5.2xlarge, required: true, section: Workers, when: {sized_by: instance type}}
  allow_fallback: {type: boolean, label: Allow similar machines when it is sold out, section: Workers, when: {sized_by: instance type}}
  worker_cpu: {type: quantity, label: CPU per worker, default: 0.25, required: true, section: Workers, when: {sized_by: resources}}
  worker_memory: {type: quantity, label: Memory per worker, default: 1Gi, required: true, section: Workers, when: {sized_by: resources}}
  workers: {type: integer, default: 2, min: 1, required: true, section: Workers}
  least_workers: {type: integer, label: At least, min: 0, section: Workers, help: "It then starts with this many, and has more only while its tasks need them."}
  node_pool: {section: Workers, help: Blank means the queue's usual nodes.}
  head_cpu: {type: quantity, label: Head CPU, default: 0.5, required: true, section: Head}
  head_memory: {type: quantity, default: 3Gi, required: true, section: Head}
  image: {type: image, section: Environment, help: "Blank means the queue's default image, or rayproject/ray:2.61.0."}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  start_timeout: {type: duration, label: Start within, default: 30m, section: Limits, help: How long its pods may take to start.}
  keep_failed: {type: duration, label: Keep failed pods, section: Limits, help: "To look inside, such as 10m. They are charged as usual."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: ray-cpu
kind: ray
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
keep_failed_s: ${keep_failed}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
entrypoint: ${entrypoint}
env_vars:
  # With many workers, Ray's own reporting can overload the head.
  RAY_SCHEDULER_EVENTS: 0
  REPORTER_UPDATE_INTERVAL_MS: 60000
  RAY_task_events_report_interval_ms: 60000
  TASK_MEMORY_MIB: ${task_memory_mib}
  ${env}:
files:
  main.py: ${script}
compute_config:
  head_node:
    required_resources: {CPU: ${head_cpu}, memory: ${head_memory}}
  worker_nodes:
    - name: worker
      max_nodes: ${workers}
      min_nodes: ${least_workers}
      required_resources: {CPU: ${worker_cpu}, memory: ${worker_memory}}
      instance_type: ${instance_type}
      allow_fallback: ${allow_fallback}
      market_type: ${market}
      node_pool: ${node_pool}
  flags:
    workload_starting_timeout: ${start_timeout}

title: Ray job
description: Start a Ray cluster of your own, run a driver on it, and tear it down.
icon: topology-star-3
default_image: rayproject/ray:2.61.0
parameters:
  script:
    type: file
    label: Driver script
    help: Saved as main.py in the working directory. Leave it empty when your code is in the image or an upload.
    default: |
      import time
      import ray

      ray.init()

      @ray.remote
      def square(n):
          time.sleep(2)
          return n * n

      pending = [square.remote(n) for n in range(16)]
      while pending:
          [done], pending = ray.wait(pending)
          print(f"result {ray.get(done)}, {len(pending)} to go")
  entrypoint: {type: command, default: python main.py, required: true, help: It runs on the head as the Ray job.}
  workers: {type: integer, default: 2, min: 0, required: true, section: Workers, help: "With 0, the head runs the tasks."}
  worker_cpu: {type: quantity, label: CPU per worker, default: 0.25, required: true, section: Workers, help: "Ray counts whole cores, at least 1."}
  worker_memory: {type: quantity, label: Memory per worker, default: 1Gi, required: true, section: Workers, help: Such as 512Mi or 8Gi.}
  worker_gpu: {type: integer, label: GPUs per worker, default: 0, min: 0, section: Workers}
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

name: ray
kind: ray
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
keep_failed_s: ${keep_failed}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
entrypoint: ${entrypoint}
env_vars: ${env}
files:
  main.py: ${script}
compute_config:
  head_node:
    required_resources: {CPU: ${head_cpu}, memory: ${head_memory}}
  worker_nodes:
    - name: worker
      max_nodes: ${workers}
      required_resources: {CPU: ${worker_cpu}, memory: ${worker_memory}, GPU: ${worker_gpu}}
  flags:
    workload_starting_timeout: ${start_timeout}

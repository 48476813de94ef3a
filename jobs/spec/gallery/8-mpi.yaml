title: MPI
description: Open MPI's mpirun across several workers. It needs nothing installed on the cluster.
icon: affiliate
parameters:
  command: {type: command, default: mpirun /home/mpiuser/pi, required: true, help: It runs on the head. mpirun finds the workers by itself.}
  script: {type: file, label: Python script, help: "Optional. It is saved as main.py in every pod, for mpirun python3 main.py in an image with mpi4py."}
  image: {type: image, default: "mpioperator/mpi-pi:openmpi", required: true, help: "It needs Open MPI and Perl, but no sshd."}
  workers: {type: integer, default: 2, min: 1, required: true, section: Size}
  slots: {type: integer, label: Ranks per worker, default: 1, min: 1, required: true, section: Size}
  cpu: {type: quantity, label: CPU per worker, default: 0.5, required: true, section: Size}
  memory: {type: quantity, label: Memory per worker, default: 1Gi, required: true, section: Size}
  gpu: {type: integer, label: GPUs per worker, default: 0, min: 0, section: Size}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: mpi
kind: mpi
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
env_vars: ${env}
entrypoint: ${command}
files:
  main.py: ${script}
compute_config:
  head_node:
    required_resources: {CPU: 100m, memory: 256Mi}
  worker_nodes:
    - name: worker
      max_nodes: ${workers}
      required_resources: {CPU: ${cpu}, memory: ${memory}, GPU: ${gpu}}
      resources: {slots: ${slots}}

title: JAX training
description: Data-parallel training with jax.distributed across several pods. It needs nothing installed on the cluster.
icon: brain
parameters:
  script:
    type: file
    label: Training script
    help: Saved as main.py. Every pod runs it as one process.
    default: |
      import jax
      import numpy as np

      jax.distributed.initialize()
      mesh = jax.sharding.Mesh(jax.devices(), ["batch"])
      by_batch = jax.NamedSharding(mesh, jax.sharding.PartitionSpec("batch"))
      random = np.random.default_rng(jax.process_index())

      @jax.jit
      def step(weights, x):
          loss, gradient = jax.value_and_grad(lambda w: ((x @ w - x.sum(1)) ** 2).mean())(weights)
          return weights - 0.01 * gradient, loss

      weights = np.zeros(16)
      for number in range(1, 201):
          own_part = random.normal(size=(256 * jax.local_device_count(), 16))
          weights, loss = step(weights, jax.make_array_from_process_local_data(by_batch, own_part))
          if number % 50 == 0:
              print(f"step {number} on {jax.process_count()} processes: loss {float(loss):.6f}")
  entrypoint: {type: command, default: python main.py, required: true, help: It runs in every pod.}
  pods: {type: integer, default: 2, min: 1, required: true, section: Size}
  cpu: {type: quantity, label: CPU per pod, default: 0.5, required: true, section: Size}
  memory: {type: quantity, label: Memory per pod, default: 2Gi, required: true, section: Size}
  gpu: {type: integer, label: GPUs per pod, default: 0, min: 0, section: Size}
  image: {type: image, default: "nvcr.io/nvidia/jax:25.10-py3", required: true, section: Environment}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: jax
kind: jax
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
env_vars: ${env}
entrypoint: ${entrypoint}
files:
  main.py: ${script}
compute_config:
  worker_nodes:
    - name: process
      max_nodes: ${pods}
      required_resources: {CPU: ${cpu}, memory: ${memory}, GPU: ${gpu}}

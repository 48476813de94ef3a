title: TensorFlow training
description: Synchronous Keras training on several workers. It needs nothing installed on the cluster.
icon: vector-triangle
parameters:
  script:
    type: file
    label: Training script
    help: Saved as main.py. Every worker runs it, and finds the others in TF_CONFIG.
    default: |
      import keras
      import tensorflow as tf

      strategy = tf.distribute.MultiWorkerMirroredStrategy()
      with strategy.scope():
          model = keras.Sequential([keras.Input([16]), keras.layers.Dense(1)])
          optimizer = keras.optimizers.SGD(0.01)

      def step():
          x = tf.random.normal([256, 16])
          with tf.GradientTape() as tape:
              loss = tf.nn.compute_average_loss((model(x)[:, 0] - tf.reduce_sum(x, 1)) ** 2)
          optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
          return loss

      train = tf.function(lambda: strategy.reduce("SUM", strategy.run(step), axis=None))
      for number in range(1, 201):
          loss = train()
          if number % 50 == 0:
              print(f"step {number} on {strategy.num_replicas_in_sync} replicas: loss {float(loss):.6f}")
  entrypoint: {type: command, default: python main.py, required: true, help: It runs in every pod.}
  workers: {type: integer, default: 2, min: 1, required: true, section: Size}
  cpu: {type: quantity, label: CPU per worker, default: 0.5, required: true, section: Size}
  memory: {type: quantity, label: Memory per worker, default: 2Gi, required: true, section: Size}
  gpu: {type: integer, label: GPUs per worker, default: 0, min: 0, section: Size}
  image: {type: image, default: "tensorflow/tensorflow:2.20.0", required: true, section: Environment, help: "For GPUs, add -gpu to the tag."}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: tensorflow
kind: tensorflow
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
    - name: worker
      max_nodes: ${workers}
      required_resources: {CPU: ${cpu}, memory: ${memory}, GPU: ${gpu}}

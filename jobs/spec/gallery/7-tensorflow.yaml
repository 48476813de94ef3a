title: TensorFlow training
description: Synchronous training on several workers, as a TFJob. The cluster needs Kubeflow's training operator.
icon: vector-triangle
parameters:
  script:
    type: file
    label: Training script
    required: true
    help: Every worker runs it, and finds the others in TF_CONFIG.
    default: |
      import tensorflow as tf

      strategy = tf.distribute.MultiWorkerMirroredStrategy()
      with strategy.scope():
          weights = tf.Variable(tf.zeros([16, 1]), aggregation=tf.VariableAggregation.MEAN)

      def step():
          x = tf.random.normal([256, 16])
          with tf.GradientTape() as tape:
              loss = tf.reduce_mean((x @ weights - tf.reduce_sum(x, 1, keepdims=True)) ** 2)
          weights.assign_sub(0.01 * tape.gradient(loss, weights))
          return loss

      for number in range(1, 201):
          loss = strategy.reduce("MEAN", strategy.run(step), axis=None)
          if number % 50 == 0:
              print(f"step {number}: loss {float(loss):.4f}", flush=True)
  image: {type: image, default: "tensorflow/tensorflow:2.20.0", required: true}
  workers: {type: integer, default: 2, min: 1, required: true, section: Size}
  cpu: {type: quantity, label: CPU per worker, default: 0.5, required: true, section: Size}
  memory: {type: quantity, label: Memory per worker, default: 2Gi, required: true, section: Size}
  gpu: {type: integer, label: GPUs per worker, min: 0, section: Size}
  timeout: {type: duration, label: Time limit, section: Limits, help: "Such as 90m. Blank means none."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

priority: ${priority}
timeout_s: ${timeout}
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: tensorflow}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: ${workers}
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: ${image}
              command: [python, -c, ${script}]
              resources:
                requests: {cpu: ${cpu}}
                limits: {memory: ${memory}, nvidia.com/gpu: ${gpu}}

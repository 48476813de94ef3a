title: Spark
description: A driver and its executors, with the Spark UI. It needs nothing installed on the cluster.
icon: sparkles
parameters:
  script:
    type: file
    label: PySpark script
    help: Saved as main.py. It is not used if you name another application.
    default: |
      import sys
      from pyspark.sql import SparkSession

      spark = SparkSession.builder.getOrCreate()
      numbers = spark.range(10_000 * int(sys.argv[1]))
      for row in numbers.groupBy((numbers.id % 3).alias("rest")).count().orderBy("rest").collect():
          print(f"{row['count']} numbers leave {row['rest']} when divided by 3")
  application: {default: main.py, required: true, help: "A script or a jar: a path in the image, or a URL."}
  main_class: {help: Leave it empty for Python.}
  argument: {default: 100}
  settings: {type: pairs, help: "One spark.name=value a line."}
  executors: {type: integer, default: 2, min: 1, required: true, section: Size}
  cores: {type: integer, label: Cores per executor, default: 1, min: 1, required: true, section: Size}
  memory: {label: Heap per executor, default: 1g, required: true, section: Size, help: "As Spark writes it, such as 512m or 4g. The pod gets its overhead on top."}
  driver_memory: {label: Heap of the driver, default: 1g, required: true, section: Size}
  image: {type: image, default: "apache/spark:4.0.1", required: true, section: Environment}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: spark
kind: spark
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
env_vars: ${env}
entrypoint: class=${main_class}; spark-submit ${class:+--class "$class"} ${application} ${argument}
spark_conf:
  spark.log.level: WARN
  ${settings}:
  spark.driver.memory: ${driver_memory}
  spark.executor.memory: ${memory}
files:
  main.py: ${script}
compute_config:
  head_node:
    required_resources: {CPU: 0.5}
  worker_nodes:
    - name: worker
      max_nodes: ${executors}
      required_resources: {CPU: ${cores}}

title: Spark
description: A driver and its executors, as a SparkApplication. The cluster needs the Spark operator.
icon: sparkles
parameters:
  language: {type: choice, choices: [Scala, Java, Python], default: Scala, required: true}
  application: {default: "local:///opt/spark/examples/jars/spark-examples.jar", required: true, help: "A jar or a script: local:// in the image, or a URL."}
  main_class: {default: org.apache.spark.examples.SparkPi, help: Leave it empty for Python.}
  argument: {default: 100}
  settings: {type: pairs, help: "One spark.name=value a line."}
  image: {type: image, default: "apache/spark:4.0.1", required: true}
  spark_version: {default: 4.0.1, required: true, help: That of the image.}
  executors: {type: integer, default: 2, min: 1, required: true, section: Size}
  cores: {type: integer, label: Cores per executor, default: 1, min: 1, required: true, section: Size}
  memory: {label: Heap per executor, default: 1g, required: true, section: Size, help: "As Spark writes it, such as 512m or 4g. The pod gets its overhead on top."}
  driver_memory: {label: Heap of the driver, default: 1g, required: true, section: Size}
  timeout: {type: duration, label: Time limit, section: Limits, help: "Such as 90m. Blank means none."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

priority: ${priority}
timeout_s: ${timeout}
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: spark}
spec:
  type: ${language}
  mode: cluster
  image: ${image}
  sparkVersion: ${spark_version}
  mainApplicationFile: ${application}
  mainClass: ${main_class}
  arguments: [${argument}]
  sparkConf: ${settings}
  driver: {cores: 1, memory: ${driver_memory}}
  executor: {instances: ${executors}, cores: ${cores}, memory: ${memory}}

title: MPI
description: An mpirun across several workers, as an MPIJob. The cluster needs Kubeflow's MPI operator.
icon: affiliate
parameters:
  command: {type: command, default: mpirun /home/mpiuser/pi, required: true, help: It runs on the launcher. mpirun finds the workers by itself.}
  image: {type: image, default: "mpioperator/mpi-pi:openmpi", required: true, help: "Build yours on mpioperator/openmpi, which has sshd and the user mpiuser."}
  workers: {type: integer, default: 2, min: 1, required: true, section: Size}
  slots: {type: integer, label: Ranks per worker, default: 1, min: 1, required: true, section: Size}
  cpu: {type: quantity, label: CPU per worker, default: 0.5, required: true, section: Size}
  memory: {type: quantity, label: Memory per worker, default: 1Gi, required: true, section: Size}
  gpu: {type: integer, label: GPUs per worker, min: 0, section: Size}
  timeout: {type: duration, label: Time limit, section: Limits, help: "Such as 90m. Blank means none."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

priority: ${priority}
timeout_s: ${timeout}
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: mpi}
spec:
  slotsPerWorker: ${slots}
  launcherCreationPolicy: WaitForWorkersReady
  sshAuthMountPath: /home/mpiuser/.ssh
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          securityContext: {runAsUser: 1000}
          containers:
            - name: launcher
              image: ${image}
              command: [/bin/sh, -c, ${command}]
              resources:
                requests: {cpu: 100m}
                limits: {memory: 256Mi}
    Worker:
      replicas: ${workers}
      template:
        spec:
          securityContext: {runAsUser: 1000}
          containers:
            - name: worker
              image: ${image}
              command: [/usr/sbin/sshd, -De, -f, /home/mpiuser/.sshd_config]
              resources:
                requests: {cpu: ${cpu}}
                limits: {memory: ${memory}, nvidia.com/gpu: ${gpu}}

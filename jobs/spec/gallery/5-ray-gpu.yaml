title: Ray GPU training
description: Train a PyTorch model on several GPUs, and resume from its checkpoint after a retry.
icon: brain
default_image: rayproject/ray:2.61.0-gpu
parameters:
  script:
    type: file
    label: Training script
    help: Saved as main.py in the working directory. Leave it empty when your code is in the image or an upload.
    default: |
      import os
      import ray
      import torch
      import torch.distributed as dist

      EPOCHS = 10
      GPUS = int(os.environ["GPUS_PER_WORKER"])
      RANKS = int(os.environ["WORKERS"]) * max(1, GPUS)

      @ray.remote(num_cpus=0 if GPUS else 1, num_gpus=min(1, GPUS))
      class Trainer:
          def address(self):
              return f"tcp://{ray.util.get_node_ip_address()}:29500"

          def train(self, address, rank):
              device = "cuda" if GPUS else "cpu"
              dist.init_process_group("nccl" if GPUS else "gloo", address, rank=rank, world_size=RANKS)
              model, first_epoch = torch.nn.Linear(16, 1).to(device), 0
              folder = os.environ.get("JOBDECK_CHECKPOINT_DIR")
              checkpoint = folder and f"{folder}/model.pt"
              if checkpoint and os.path.exists(checkpoint):
                  first_epoch, weights = torch.load(checkpoint, map_location=device)
                  model.load_state_dict(weights)
              shared = torch.nn.parallel.DistributedDataParallel(model)
              optimiser = torch.optim.SGD(shared.parameters(), lr=0.01)
              for epoch in range(first_epoch, EPOCHS):
                  for _ in range(20):
                      x = torch.randn(256, 16, device=device)
                      loss = torch.nn.functional.mse_loss(shared(x), x.sum(1, keepdim=True))
                      optimiser.zero_grad()
                      loss.backward()
                      optimiser.step()
                  if rank == 0:
                      print(f"epoch {epoch + 1}: loss {loss.item():.4f}")
                      if checkpoint:
                          torch.save((epoch + 1, model.state_dict()), f"{checkpoint}.new")
                          os.replace(f"{checkpoint}.new", checkpoint)

      ray.init()
      trainers = [Trainer.remote() for _ in range(RANKS)]
      address = ray.get(trainers[0].address.remote())
      ray.get([trainer.train.remote(address, rank) for rank, trainer in enumerate(trainers)])
      print("trained")
  entrypoint: {type: command, default: python main.py, required: true, help: It runs on the head as the Ray job.}
  requirements: {type: multiline, label: Packages to install, default: torch, help: "One a line, as for pip. Leave it empty when the image has them."}
  workers: {type: integer, default: 2, min: 1, required: true, section: Workers}
  worker_gpu: {type: integer, label: GPUs per worker, default: 1, min: 0, required: true, section: Workers, help: "With 0, the example trains on CPUs."}
  accelerator: {label: GPU type, section: Workers, help: "Such as T4, L4 or A100. Blank means any."}
  worker_cpu: {type: quantity, label: CPU per worker, default: 4, required: true, section: Workers}
  worker_memory: {type: quantity, label: Memory per worker, default: 12Gi, required: true, section: Workers}
  market: {type: choice, choices: [ON_DEMAND, SPOT, PREFER_SPOT], section: Workers, help: Spot machines cost less and can be taken away.}
  node_pool: {section: Workers, help: Blank means the queue's usual nodes.}
  head_cpu: {type: quantity, label: Head CPU, default: 0.5, required: true, section: Head}
  head_memory: {type: quantity, default: 3Gi, required: true, section: Head}
  image: {type: image, section: Environment, help: "Blank means the queue's default image, or rayproject/ray:2.61.0-gpu."}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  start_timeout: {type: duration, label: Start within, default: 30m, section: Limits, help: How long its pods may take to start.}
  keep_failed: {type: duration, label: Keep failed pods, section: Limits, help: "To look inside, such as 10m. They are charged as usual."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: ray-gpu
kind: ray
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
keep_failed_s: ${keep_failed}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
entrypoint: ${entrypoint}
requirements: ${requirements}
env_vars:
  WORKERS: ${workers}
  GPUS_PER_WORKER: ${worker_gpu}
  ${env}:
files:
  main.py: ${script}
compute_config:
  head_node:
    required_resources: {CPU: ${head_cpu}, memory: ${head_memory}}
  worker_nodes:
    - name: worker
      max_nodes: ${workers}
      required_resources: {CPU: ${worker_cpu}, memory: ${worker_memory}, GPU: ${worker_gpu}, accelerator: ${accelerator}}
      market_type: ${market}
      node_pool: ${node_pool}
  flags:
    workload_starting_timeout: ${start_timeout}

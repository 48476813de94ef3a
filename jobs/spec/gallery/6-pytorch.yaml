title: PyTorch training
description: Data-parallel training with torchrun across several pods. It needs nothing installed on the cluster.
icon: flame
default_image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
parameters:
  script:
    type: file
    label: Training script
    help: Saved as main.py in the working directory. Leave it empty when your code is in the image or an upload.
    default: |
      import os
      import torch
      import torch.distributed as dist

      has_gpu = torch.cuda.is_available()
      device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if has_gpu else "cpu"
      dist.init_process_group("nccl" if has_gpu else "gloo")
      rank = dist.get_rank()

      total = torch.tensor([rank + 1], device=device)
      dist.all_reduce(total)
      print(f"rank {rank} of {dist.get_world_size()}: the ranks add up to {total.item()}")

      model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1).to(device))
      optimiser = torch.optim.SGD(model.parameters(), lr=float(os.environ["LEARNING_RATE"]))
      for step in range(1, 201):
          x = torch.randn(256, 16, device=device)
          loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
          optimiser.zero_grad()
          loss.backward()
          optimiser.step()
          if rank == 0 and step % 50 == 0:
              print(f"step {step}: loss {loss.item():.4f}")
      dist.barrier()
      dist.destroy_process_group()
  entrypoint: {type: command, default: torchrun main.py, required: true, help: "It runs in every pod. torchrun needs no options, and starts a process for each GPU."}
  learning_rate: {type: number, default: 0.01, min: 0, help: Given as LEARNING_RATE.}
  pods: {type: integer, default: 2, min: 1, required: true, section: Size}
  cpu: {type: quantity, label: CPU per pod, default: 0.5, required: true, section: Size}
  memory: {type: quantity, label: Memory per pod, default: 1Gi, required: true, section: Size}
  gpu: {type: integer, label: GPUs per pod, default: 0, min: 0, section: Size}
  accelerator: {label: GPU type, section: Size, help: "Such as T4, L4 or A100. Blank means any."}
  image: {type: image, section: Environment, help: "Blank means the queue's default image, or PyTorch's own."}
  env: {type: pairs, label: Environment variables, section: Environment, help: One NAME=value a line.}
  secrets: {type: pairs, section: Environment, help: "One VARIABLE=secret-name a line. Settings → Secrets lists yours and your team’s."}
  volumes: {type: volumes, section: Environment, help: "Each is mounted at /mnt/NAME, unless the operator chose a path."}
  max_retries: {type: integer, label: Retries, default: 0, min: 0, required: true, section: Limits, help: Extra attempts after a failure.}
  timeout: {type: duration, label: Time limit, section: Limits, help: "For each attempt, such as 90m. Blank means none."}
  start_timeout: {type: duration, label: Start within, default: 30m, section: Limits, help: How long its pods may take to start.}
  keep_failed: {type: duration, label: Keep failed pods, section: Limits, help: "To look inside, such as 10m. They are charged as usual."}
  priority: {type: integer, default: 0, section: Limits, help: Higher runs first in its queue.}

name: pytorch
kind: pytorch
priority: ${priority}
max_retries: ${max_retries}
timeout_s: ${timeout}
keep_failed_s: ${keep_failed}
image_uri: ${image}
secrets: ${secrets}
volumes: ${volumes}
entrypoint: ${entrypoint}
env_vars:
  LEARNING_RATE: ${learning_rate}
  ${env}:
files:
  main.py: ${script}
compute_config:
  worker_nodes:
    - name: rank
      max_nodes: ${pods}
      required_resources: {CPU: ${cpu}, memory: ${memory}, GPU: ${gpu}, accelerator: ${accelerator}}
  flags:
    workload_starting_timeout: ${start_timeout}

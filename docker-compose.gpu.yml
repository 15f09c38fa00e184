# Written by `wayside init DIR --compose`, which overwrites it. Keep changes in an override file.
#
# Gives the vehicles the CUDA build of PyTorch, and the host's NVIDIA GPUs:
#
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up

x-gpu: &gpu
  image: wayside-learn-gpu
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  vehicle-1:
    <<: *gpu
    build: {context: ".", dockerfile: deploy/Dockerfile, target: learn, args: {TORCH_INDEX: ""}}
  vehicle-2: *gpu
  vehicle-3: *gpu
  vehicle-4: *gpu
  vehicle-5: *gpu

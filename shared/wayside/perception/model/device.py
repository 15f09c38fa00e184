"""Where a model runs, and in which number format."""

import cv2
import torch
from torch import Tensor


def best_device() -> torch.device:
    """Also holds OpenCV to torch's thread count, since OpenCV ignores OMP_NUM_THREADS."""
    cv2.setNumThreads(torch.get_num_threads())
    return (
        torch.device("cuda", torch.cuda.current_device())
        if torch.cuda.is_available()
        else torch.device("cpu")
    )


def training_precision(device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is several times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def network_input(images: Tensor, device: torch.device) -> Tensor:
    """Bytes (batch, height, width, 3) to floats (batch, 3, height, width), still channels-last in memory."""
    return images.to(device, non_blocking=True).float().mul_(1 / 255).permute(0, 3, 1, 2)

"""What the machine at hand can do."""

import os
from functools import cache

import torch


@cache
def cpu_has_bf16() -> bool:
    """Whether the CPU has x86 bfloat16 instructions. Without them, bf16 is slow or fails."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@cache
def start_cuda() -> str | None:
    """Start CUDA if there is a GPU. If that fails, hide the GPUs from this process and say why.

    Lightning makes `torch.cuda.is_available()` only count the cards. Where the driver is too old,
    Lightning and torch's optimisers would then call CUDA and fail, even in a run on the CPU.
    A process that is forked after this call cannot use CUDA.
    """
    if torch.cuda.device_count() == 0:
        return None
    try:
        torch.cuda.init()
    except RuntimeError as error:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        return f"This machine has a GPU, but PyTorch {torch.__version__} cannot use it: {error}"
    return None

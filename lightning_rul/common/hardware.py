"""What the machine at hand can do."""

from functools import cache

import torch


@cache
def cpu_has_bf16() -> bool:
    """Whether the CPU has x86 bfloat16 instructions. Without them, bf16 is slow or fails."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

"""Running totals down the columns of a long table."""

import torch
from torch import Tensor


def running_total(values: Tensor, dtype: torch.dtype) -> Tensor:
    """[N, C] `values.cumsum(0, dtype=dtype)`.

    CUDA gives each column of that one thread. Along the last axis it adds in parallel.
    """
    if values.is_cpu:  # there the two transposes cost more than they save
        return values.to(dtype).cumsum(0)
    return values.T.contiguous().to(dtype).cumsum(1).T.contiguous()

"""Running totals down the columns of a long table."""

import torch
from torch import Tensor


def running_total(values: Tensor, dtype: torch.dtype) -> Tensor:
    """[N, C] `values.cumsum(0, dtype=dtype)`.

    CUDA gives each column of that one thread. Along the last axis it adds in parallel.
    """
    return values.T.contiguous().to(dtype).cumsum(1).T.contiguous()

"""A device that calculates on the CPU and has CUDA's rules, so that no GPU is needed to check them.

Importing this registers the device with torch for good, so do it in a process of its own. It shows
nothing about half precision, CUDA's kernels, pinned memory or waits for the host.
"""

from contextlib import contextmanager
from unittest import mock

import pytorch_lightning as pl
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
COPIES = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
SCANS = (aten.cumsum, aten.cumprod, aten.cummax, aten.cummin)
LONGEST_SERIAL_SCAN = 100


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend("pretend", Backend())
DEVICE = torch.device("pretend", 0)
HOST = torch.device("cpu")


class BrokenRule(RuntimeError):
    """What would fail on CUDA, or crawl."""


class DeviceTensor(torch.Tensor):
    """Says that it is on `DEVICE`. Its values are in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = (host.shape, host.stride(), host.storage_offset())
        # A view made in inference mode must be of the same kind as its base.
        with torch.inference_mode(host.is_inference()):
            tensor = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=DEVICE)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return calculate(operator, args, kwargs or {})

    def tolist(self):
        return self.host.tolist()

    def __repr__(self):
        return f"DeviceTensor({self.host})"


class DeviceGenerator(torch.Generator):
    """A CPU generator that names the device that it was asked for."""

    def __new__(cls, device=HOST):
        generator = super().__new__(cls)
        generator.asked_for = torch.device(device)
        return generator

    def __init__(self, device=HOST):
        pass

    @property
    def device(self):
        return self.asked_for


def is_ours(device):
    return device is not None and torch.device(device).type == DEVICE.type


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def check_rules(operator, args, kwargs):
    """Raise if CUDA would refuse this call, which involves the device."""
    kind = operator.overloadpacket
    on_host = [each for each in tensors_in(args, kwargs) if not is_ours(each.device)]
    if kind in COPIES:
        return
    if kind in INDEXING:  # the indices may be on the host
        is_mixed = not is_ours(args[0].device)
    else:  # a number on the host may be read
        writes_to_host = operator._schema.is_mutable and any(args[0] is each for each in on_host)
        is_mixed = writes_to_host or any(each.dim() > 0 for each in on_host)
    if is_mixed:
        raise BrokenRule(f"{operator} got tensors on two devices")
    if kind in SCANS and args[0].dim() > 1:
        values, axis = args[0], args[1] % args[0].dim()
        is_serial = axis != values.dim() - 1 and values.numel() > values.shape[axis]
        if is_serial and values.shape[axis] > LONGEST_SERIAL_SCAN:
            raise BrokenRule(f"{operator} down long columns is serial: use running_total")


def calculate(operator, args, kwargs):
    """Run one of torch's operators on the host's values, and put its results on their device."""
    given = [each for each in tensors_in(args, kwargs) if is_ours(each.device)]
    target = kwargs.get("device")
    if not given and not is_ours(target):
        return operator(*args, **kwargs)
    # In inference mode, operators such as `to` arrive before torch has split them up.
    if operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        with Operators():
            return operator.decompose(*args, **kwargs)

    check_rules(operator, args, kwargs)
    host_args, host_kwargs = tree_map_only(DeviceTensor, lambda each: each.host, (args, kwargs))
    if target is not None:
        host_kwargs["device"] = HOST
    results = operator(*host_args, **host_kwargs)
    if target is not None and not is_ours(target):
        return results
    if torch.Tag.inplace_view in operator.tags:  # such as squeeze_, which the wrapper must follow
        return return_and_correct_aliasing(operator, args, kwargs, args[0])
    # An operator that works in place returns its argument.
    arguments = {id(getattr(each, "host", each)): each for each in tensors_in(args, kwargs)}

    def on_its_device(result):
        return arguments[id(result)] if id(result) in arguments else DeviceTensor(result)

    return tree_map_only(torch.Tensor, on_its_device, results)


class Operators(TorchDispatchMode):
    """Also sees the operators that take no tensor, such as `zeros`."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return calculate(operator, args, kwargs or {})


class Functions(TorchFunctionMode):
    """What torch does before it calls an operator: lists become tensors, and generators opaque."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.tensor and is_ours(kwargs.get("device")):
            return function(*args, **kwargs | {"device": HOST}).to(DEVICE)
        if function is torch.Tensor.__getitem__:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = (args[0], tuple(map(list_as_tensor, index)))
        result = function(*args, **kwargs)
        generator = kwargs.get("generator")
        if generator is not None and is_ours(generator.device) != is_ours(result.device):
            raise BrokenRule(f"{function.__name__} got a generator of another device")
        return result


def list_as_tensor(index):
    return torch.tensor(index, dtype=torch.long) if isinstance(index, list) else index


@contextmanager
def pretending():
    """The context in which `DEVICE` works."""
    with Operators(), Functions(), mock.patch("torch.Generator", DeviceGenerator):
        yield


class Accelerator(pl.accelerators.CPUAccelerator):
    def setup_device(self, device):
        pass


def strategy():
    """For a trainer that works on `DEVICE`."""
    return pl.strategies.SingleDeviceStrategy(DEVICE, Accelerator())

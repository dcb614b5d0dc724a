"""What this package's backbones share. A user's own can be any `nn.Module`."""

from torch import nn

from lightning_rul.errors import require


class Channels(int):
    """The C that a backbone's factory is given: groups of one channel a sensor, then the clocks.

    It is an int because factories do arithmetic with it, and pass it on to `PooledMLP`, which needs
    its parts. Stored backbones of `torch.nn` layers also name this class.
    """

    sensors: int
    clocks: int

    @classmethod
    def of(cls, channels: int, sensors: int, clocks: int) -> "Channels":
        """`channels`, with its parts."""
        self = cls(channels)
        self.sensors = sensors
        self.clocks = clocks
        return self


class Backbone(nn.Module):
    """A backbone that a checkpoint can store as its name and `arguments`.

    Args:
        **arguments: All that the subclass's constructor takes after the number of channels.
    """

    def __init__(self, **arguments: float) -> None:
        super().__init__()
        self.arguments = arguments
        for name, value in arguments.items():
            if "dropout" in name:
                require(0 <= value < 1, f"backbone.{name} must lie in [0, 1), not {value}.")
            else:
                require(value > 0, f"backbone.{name} must be above 0, not {value}.")

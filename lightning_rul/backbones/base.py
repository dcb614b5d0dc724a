"""What this package's backbones share. A user's own can be any `nn.Module`."""

from torch import nn

from lightning_rul.errors import require


class Channels(int):
    """The C that a backbone's factory is given: groups of one channel for each sensor, and then the clocks."""

    sensors: int
    clocks: int

    @classmethod
    def of(cls, channels: int, sensors: int, clocks: int) -> "Channels":
        """`channels`, which knows its parts."""
        self = cls(channels)
        self.sensors, self.clocks = sensors, clocks
        return self


class Backbone(nn.Module):
    """A backbone that a checkpoint can store as its name and `arguments`: all that its constructor takes after C."""

    def __init__(self, **arguments: float) -> None:
        super().__init__()
        self.arguments = arguments
        for name, value in arguments.items():
            valid, rule = (
                (0 <= value < 1, "lie in [0, 1)")
                if "dropout" in name
                else (value > 0, "be above 0")
            )
            require(valid, f"backbone.{name} must {rule}, not {value}.")

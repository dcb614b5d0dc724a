"""Training and scoring keep CUDA's rules. This file is also the program that tries the cases."""

import dataclasses
import json
import sys
import traceback
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from helpers import finish, start, trainer

from lightning_rul import DualTaskModule, SimulatedDataModule
from lightning_rul.backbones import TCN, PooledMLP
from lightning_rul.common.totals import running_total
from lightning_rul.features.row_history import RowHistory
from lightning_rul.inference.record_checks import _so_far
from lightning_rul.losses import GABA


class WithHolesAndRunningUnits(SimulatedDataModule):
    def read_fleet(self):
        fleet = super().read_fleet()
        readings = fleet.readings.clone()
        readings[::9, -1] = torch.nan
        readings[40:48] = torch.nan
        failed = fleet.failed & (torch.arange(len(fleet.failed)) % 3 > 0)
        return dataclasses.replace(fleet, readings=readings, failed=failed)


class OnWindows(pl.Callback):
    """Gives the windows of each training step to `function`."""

    def __init__(self, function):
        self.function = function

    def on_train_batch_start(self, trainer, module, batch, index):
        self.function(batch.windows)


def outside_training(windows):
    """The totals of format 1's history and of the warnings, which a fit does not reach."""
    z = windows.new_ones(1000, 2)
    position = torch.arange(1000, device=z.device)
    RowHistory(z, position.double(), position, window=30)
    _so_far(z > 0, position)
    values = torch.randn(1000, 3)
    total = running_total(values.to(z.device), torch.float64)
    assert torch.equal(total.cpu(), values.cumsum(0, dtype=torch.float64))


SOUND = {
    "default": {},
    "sequence backbone and balancer": {"backbone": TCN, "lam_hs": GABA(warmup_steps=0)},
}
# By the words that each one's error must hold.
FLAWS = {
    "add.Tensor got tensors on two devices": lambda x: x + torch.ones(x.shape),
    "index.Tensor got tensors on two devices": lambda x: torch.ones(1)[x.new_zeros(2).long()],
    "generator of another": lambda x: torch.rand(2, device=x.device, generator=torch.Generator()),
    "is serial": lambda x: x.new_ones(1000, 2).cumsum(0),
}


def try_cases(output):
    """Write each case's error to `output` or, if there is none, the device of its batches."""
    from pretend_device import pretending, strategy

    def outcome(settings, function):
        torch.manual_seed(0)
        model = DualTaskModule(**settings)
        data = WithHolesAndRunningUnits(units=7, test_units=2, batch_size=8, steps_per_epoch=2)
        try:
            with pretending():
                on_device = {"strategy": strategy(), "accelerator": "auto"}
                fitted = trainer(max_epochs=1, callbacks=OnWindows(function), **on_device)
                fitted.fit(model, data)
                batch = next(iter(fitted.train_dataloader))
                fitted.test(model, data, verbose=False)
            return batch.windows.device.type
        except Exception:
            return traceback.format_exc()

    sound = {name: outcome(settings, outside_training) for name, settings in SOUND.items()}
    flawed = {name: outcome({"backbone": PooledMLP}, flaw) for name, flaw in FLAWS.items()}
    Path(output).write_text(json.dumps(sound | flawed))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    output = tmp_path_factory.mktemp("pretend") / "outcomes.json"
    finish(start(f"{__file__} {output}", [sys.executable], CUDA_VISIBLE_DEVICES=""))
    return json.loads(output.read_text())


@pytest.mark.parametrize("case", SOUND)
def test_a_fit_and_a_test_keep_the_rules_of_cuda(outcomes, case):
    assert outcomes[case] == "pretend", outcomes[case]


@pytest.mark.parametrize("words", FLAWS)
def test_a_flaw_that_a_cpu_hides_is_caught(outcomes, words):
    error = outcomes[words].splitlines()[-1]
    assert error.startswith("pretend_device.BrokenRule")
    assert words in error


if __name__ == "__main__":
    try_cases(sys.argv[1])

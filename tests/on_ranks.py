"""A script, for torchrun or alone, that trains in several ways and writes what was logged."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import pytorch_lightning as pl
import torch
from helpers import tiny_data, train, trainer

from lightning_rul import DualTaskModule
from lightning_rul.callbacks import TaskGradients
from lightning_rul.heads import PointHead
from lightning_rul.losses import DWA, GABA, GradNorm, NASAError, UncertaintyWeighting

RANKS = int(os.environ.get("WORLD_SIZE", 1))


class Age(PointHead):
    def loss(self, outputs, targets):
        return (outputs - targets.age) ** 2

    def read(self, outputs):
        return {"age": outputs}


class Learnt(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(3))

    def forward(self, rul, condition):
        return self.logits.softmax(0)[condition]


FITS = {
    "own parts": ({"extra_heads": [Age()], "weight_fn": Learnt(), "lam_hs": GradNorm()}, {}),
    "plain": ({}, {}),
    "accumulated": ({"error": NASAError()}, {"accumulate_grad_batches": 2}),
    "only RUL": ({"lam_hs": 0.0}, {}),
    "only health": ({"lam_hs": 1.0}, {}),
    "GABA": (
        {"lam_hs": GABA(warmup_steps=2, beta=0.5, floor=0)},
        {"callbacks": [TaskGradients(3)]},
    ),
    "DWA": ({"lam_hs": DWA()}, {"max_epochs": 3}),
    "GradNorm": ({"lam_hs": GradNorm()}, {}),
    "uncertainty": ({"lam_hs": UncertaintyWeighting()}, {}),
}


class CountCollectives(pl.Callback):
    """Counts the reductions and gatherings in the first 9 steps, apart from DDP's own."""

    def on_train_start(self, *_):
        patches = [
            mock.patch.object(torch.distributed, name, wraps=getattr(torch.distributed, name))
            for name in ("all_reduce", "all_gather")
        ]
        self.spies = [patch.start() for patch in patches]

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 9:
            self.during_steps = sum(spy.call_count for spy in self.spies)

    def on_train_end(self, *_):
        self.in_all = sum(spy.call_count for spy in self.spies)
        mock.patch.stopall()


def main(checkpoint, output):
    results = {}
    count = CountCollectives()
    for name, (model, settings) in FITS.items():
        results[name] = train(
            tiny_data(), DualTaskModule(**model), devices=RANKS, **settings
        ).logger.points
    train(devices=RANKS, callbacks=[count])
    results["collectives"] = [count.during_steps, count.in_all]
    for name, data in (("seven", tiny_data(units=35)), ("one", tiny_data(units=5, test_units=1))):
        model = DualTaskModule(pretrained=checkpoint)
        evaluator = trainer(devices=RANKS)
        results[name] = (
            evaluator.validate(model, data, verbose=False)[0]
            | evaluator.test(model, data, verbose=False)[0]
        )
    with mock.patch(
        "lightning_rul.data.evaluation_batches.evaluation_batch_size", return_value=1
    ):  # the last leaves ranks empty
        results["one by one"] = evaluator.test(model, data, verbose=False)[0]
    if evaluator.is_global_zero:
        Path(output).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])

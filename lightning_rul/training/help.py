"""A `--help` of the options that matter here. LightningCLI's own runs to a thousand lines."""

import argparse

from jsonargparse import DefaultHelpFormatter, Namespace

from lightning_rul import backbones, losses

# In place of the libraries' own words. Of the trainer's options, only these are listed.
TEXTS = {
    "config": "A YAML file, or the name of a shipped one. Several stack.",
    "print_config": "Print every setting and exit.",
    "seed_everything": "Fixes the split of the units, the sampling and the first weights.",
    "trainer.accelerator": "cpu or cuda; auto takes a GPU if there is one.",
    "trainer.devices": "How many on each node, or auto for all.",
    "trainer.num_nodes": "Machines that work together.",
    "trainer.precision": "32-true, bf16-mixed or 16-mixed. Null: what suits the hardware.",
    "trainer.max_epochs": "Each has data.steps_per_epoch steps and a validation.",
    "trainer.gradient_clip_val": "The largest norm of the gradient. Null: 1; 0 turns clipping off.",
    "trainer.default_root_dir": "Where run folders go.",
    "data": "The data module's class. Its options, such as --data.subset, are under --data.help CLASS.",
}
SLOTS = {
    "model.weight_fn": losses.Schedule,
    "model.error": losses.RULError,
    "model.lam_hs": losses.Balancer,
}
UNLISTED = ("trainer", "model", "model.rule", "model.trust")
TRAINING_ONLY = (
    "model.",
    "run_name",
    "cpu_bf16",
    "trainer.max_epochs",
    "trainer.gradient",
    "trainer.default_root",
)


class FitHelp(DefaultHelpFormatter):
    """Lists a few of the trainer's options, and bare class names in place of types and import paths."""

    def lists(self, name: str) -> bool:
        """Whether the option `name` is shown."""
        return name in TEXTS or not (
            name in UNLISTED or name.startswith("trainer.") or name.endswith(".help")
        )

    def add_argument(self, action: argparse.Action) -> None:
        name, default = action.dest, action.default
        if self.lists(name) and action.help != argparse.SUPPRESS:
            text = TEXTS.get(name, action.help or "")
            if classes := _classes(name):
                text += f" Classes: {', '.join(classes)}; see --{name}.help CLASS."
            if isinstance(default, dict | Namespace):
                default = default["class_path"].rpartition(".")[2]
            if default not in (None, argparse.SUPPRESS):
                text += f" Default: {default}."
            values = 0 if name in ("help", "print_config") else None
            super().add_argument(
                argparse.Action([f"--{name}"], name, values, default=argparse.SUPPRESS, help=text)
            )


class EvaluationHelp(FitHelp):
    """Also leaves out what only training reads."""

    def lists(self, name: str) -> bool:
        return super().lists(name) and (
            name.startswith("model.rule") or not name.startswith(TRAINING_ONLY)
        )


def _classes(option: str) -> list[str]:
    if option not in SLOTS:
        return list(backbones.SHIPPED) if option == "model.backbone" else []
    base, parts = SLOTS[option], (getattr(losses, name) for name in losses.__all__)
    return [
        part.__name__
        for part in parts
        if isinstance(part, type) and issubclass(part, base) and part is not base
    ]

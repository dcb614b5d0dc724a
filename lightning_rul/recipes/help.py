"""A `--help` of the options that matter here. The parser's own runs to a thousand lines."""

import argparse

from jsonargparse import DefaultHelpFormatter

from lightning_rul.recipes.parts import SLOTS

# In place of the libraries' own words. Of the trainer's options, only these are listed.
TEXTS = {
    "print_config": "Print every setting and exit.",
    "trainer.accelerator": "cpu or cuda; auto takes a GPU if there is one.",
    "trainer.devices": "How many on each node, or auto for all.",
    "trainer.num_nodes": "Machines that work together.",
    "trainer.precision": "32-true, bf16-mixed or 16-mixed. Null: what suits the hardware.",
    "trainer.max_epochs": "Each ends in a validation. With -1, until val/rmse stops falling.",
    "trainer.gradient_clip_val": "The largest norm of the gradient. Null: 1; 0 turns clipping off.",
    "trainer.default_root_dir": "Where run folders go.",
    "data": "The data module's class. Its options are under --data.help CLASS.",
}
UNLISTED = ("trainer", "model", "model.rule")
TRAINING_ONLY = (
    "model.",
    "run_name",
    "cpu_bf16",
    "trainer.max_epochs",
    "trainer.gradient_clip_val",
    "trainer.default_root_dir",
)


class FitHelp(DefaultHelpFormatter):
    """Lists a few of the trainer's options, and bare class names in place of types."""

    def lists(self, name: str) -> bool:
        """Whether the option `name` is shown."""
        is_hidden = name in UNLISTED or name.startswith("trainer.") or name.endswith(".help")
        return name in TEXTS or not is_hidden

    def add_argument(self, action: argparse.Action) -> None:
        if self.lists(action.dest):
            super().add_argument(action)

    def _get_help_string(self, action: argparse.Action) -> str:
        text = TEXTS.get(action.dest, action.help or "")
        if action.dest in SLOTS:
            text += f" Classes: {', '.join(SLOTS[action.dest])}."
        default = action.default
        if hasattr(default, "get"):  # a class with its settings
            default = default["class_path"].rpartition(".")[2]
        if default not in (None, argparse.SUPPRESS):
            text += f" Default: {default}."
        return text


class EvaluationHelp(FitHelp):
    """Also leaves out what only training reads."""

    def lists(self, name: str) -> bool:
        is_read = name.startswith(("model.rule.", "model.rescale")) or not name.startswith(
            TRAINING_ONLY
        )
        return is_read and super().lists(name)

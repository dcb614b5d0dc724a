"""`fit`, `validate` and `test`: their arguments, trainer, run folder and console output."""

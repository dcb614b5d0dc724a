"""SLURM's parameters as users type them, in the form that submitit needs."""

import math
import re
from typing import Any

import yaml

from lightning_rul.errors import UserError, require

# The forms of sbatch's --time.
TIME_FORMS = (
    r"(?P<minutes>\d+)(:(?P<seconds>\d+))?",
    r"(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)",
    r"(?P<days>\d+)-(?P<hours>\d+)(:(?P<minutes>\d+)(:(?P<seconds>\d+))?)?",
)
NO_LIMIT = ("infinite", "unlimited")
SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
# submitit's parameters that are neither text nor a number.
SWITCHES = ("exclusive", "stderr_to_stdout", "use_srun")
LISTS = ("setup", "srun_args", "teardown")
MORE_FLAGS = "additional_parameters"


def minutes(time: int | str) -> int:
    """A time limit in minutes, rounded up as by SLURM. 0 is no limit."""
    text = str(time)
    if text.lower() in NO_LIMIT:
        return 0
    for form in TIME_FORMS:
        if found := re.fullmatch(form, text):
            counts = found.groupdict(default="0")
            seconds = sum(int(count) * SECONDS_IN[unit] for unit, count in counts.items())
            return math.ceil(seconds / 60)
    raise UserError(f"SLURM's time is written as 90 (minutes), 1:30:00 or 2-12:00:00, not {text}.")


def read_parameters(pairs: list[str]) -> dict[str, Any]:
    """The parameters in `pairs` such as "partition=gpu"."""
    parameters = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        require(equals, "--slurm takes pairs such as partition=gpu.")
        parameters[name] = _read_value(name, text)
    return parameters


def _read_value(name: str, text: str) -> Any:
    """Text reaches SLURM as typed. YAML would make 7200 of 2:00:00, 8 of 010 and False of no."""
    if name in SWITCHES:
        return _load(name, text, yaml.SafeLoader)
    if name in LISTS:
        return _load(name, text, yaml.BaseLoader) if text.startswith("[") else [text]
    if name == MORE_FLAGS:
        flags = _load(name, text, yaml.BaseLoader)
        require(isinstance(flags, dict), f"--slurm {name} takes flags such as '{{nice: 10}}'.")
        # submitit writes True as a flag without a value.
        return {flag: True if value == "true" else value for flag, value in flags.items()}
    return int(text) if re.fullmatch(r"0|[1-9][0-9]*", text) else text


def _load(name: str, text: str, loader: type[yaml.SafeLoader | yaml.BaseLoader]) -> Any:
    try:
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise UserError(f"--slurm {name} is not valid YAML: {text}") from error

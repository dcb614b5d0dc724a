"""The whole model as ONNX: from raw readings to RUL, interval and health."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from lightning_rul.common.cycles import HEALTH_STATES
from lightning_rul.common.files import atomic, check_output
from lightning_rul.data.windows import gather_windows
from lightning_rul.errors import UserError, require
from lightning_rul.features.preprocessor import latest_row
from lightning_rul.inference.predictor import Predictor
from lightning_rul.model.calibration import LEVEL, units_needed
from lightning_rul.model.network import RULNetwork

INPUTS, OUTPUTS = ["unit", "time", "readings"], ["rul", "rul_low", "rul_high", "health"]


class EveryRow(nn.Module):
    """A network's assessment of N raw rows, given unit after unit and in order of time."""

    def __init__(self, network: RULNetwork, time_is_age: bool, level: float) -> None:
        super().__init__()
        self.network, self.time_is_age, self.level = network, time_is_age, level

    def forward(self, unit: Tensor, time: Tensor, readings: Tensor) -> tuple[Tensor, ...]:
        network, preprocessor, rows = (
            self.network,
            self.network.preprocessor,
            torch.arange(unit.shape[0]),
        )
        first = latest_row(((unit != unit[(rows - 1).clamp(min=0)]) | (rows == 0))[:, None])[:, 0]
        age, position = (
            time if self.time_is_age else time - time[first] + preprocessor.origin,
            rows - first,
        )
        readings = readings.where(~readings.isinf(), torch.nan)  # as a table's reader does
        channels, position, given, kind = preprocessor(readings, age, position)
        rul, logits = network(gather_windows(channels, position, given, network.window))
        return tuple(network.assess(rul, logits, kind, self.level))


def export_onnx(predictor: Predictor, output: str | Path, level: float = LEVEL) -> dict[str, str]:
    """Write `predictor`, with intervals at `level`, for any number of units and cycles. Gives the file's metadata."""
    require(
        find_spec("onnxscript"),
        "Export needs the onnx extra: pip install '.[onnx]', or pip install onnxscript.",
    )
    check_output(output, ".onnx", *predictor.checkpoint.files())
    network, schema, needed = predictor.network, predictor.schema, units_needed(level)
    columns = network.layout.columns
    example = (
        torch.arange(37) // 20,
        torch.arange(37, dtype=torch.float64),
        torch.zeros(37, len(columns)),
    )
    logging.getLogger("torch.onnx").setLevel(
        logging.ERROR
    )  # notices about packages that are not needed
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                EveryRow(network, bool(schema.time_is_age), level).eval(),
                example,
                input_names=INPUTS,
                output_names=OUTPUTS,
                dynamic_shapes=[{0: torch.export.Dim("rows", min=1)}] * len(INPUTS),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"torch cannot export this backbone to ONNX: {error.__cause__ or error}"
        ) from error
    assert program is not None
    metadata = {
        "columns": json.dumps(columns, ensure_ascii=False),
        "time": "the unit's age"
        if schema.time_is_age
        else f"a calendar, in {schema.time_unit or 'its own unit'}",
        "max_rul": f"{network.layout.max_rul:g}",
        "level": f"{level:g}"
        + (
            ", not assured: too few calibration units"
            * bool(network.calibration.units.min() < needed)
        ),
        "health": json.dumps(HEALTH_STATES),
        "trained_on": predictor.checkpoint["source"]["name"],
    }
    model = program.model_proto
    for name, value in metadata.items():
        model.metadata_props.add(key=name, value=value)
    for node in model.graph.node:  # stack traces, with the paths of the machine that exported
        node.ClearField("metadata_props")
    with atomic(output) as draft:
        draft.write_bytes(model.SerializeToString())
    return metadata

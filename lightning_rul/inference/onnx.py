"""The whole model as ONNX: from raw readings to RUL, interval and health."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from lightning_rul.common.cycles import HEALTH_STATES, LEVEL
from lightning_rul.common.files import atomic, check_output
from lightning_rul.errors import UserError, require
from lightning_rul.features.gaps import latest_marked_row
from lightning_rul.features.views import Views
from lightning_rul.inference.predictor import Predictor
from lightning_rul.model.assessment import Question, assess
from lightning_rul.model.calibration import lives_needed
from lightning_rul.model.network import RULNetwork

INPUTS = ["unit", "time", "readings"]
OUTPUTS = ["rul", "rul_low", "rul_high", "health"]
EXAMPLE_ROWS = 37  # unlike any of the network's sizes, so that the exporter ties it to none


class EveryRow(nn.Module):
    """A network's assessment of N raw rows, given unit after unit and in order of time."""

    def __init__(self, network: RULNetwork, time_is_age: bool, question: Question) -> None:
        super().__init__()
        self.network = network
        self.time_is_age = time_is_age
        self.question = question

    def forward(self, unit: Tensor, time: Tensor, readings: Tensor) -> tuple[Tensor, ...]:
        network = self.network
        preprocessor = network.preprocessor
        row = torch.arange(unit.shape[0])
        starts = (unit != unit[(row - 1).clamp(min=0)]) | (row == 0)
        first_row = latest_marked_row(starts[:, None])[:, 0]
        age = time if self.time_is_age else time - time[first_row] + preprocessor.origin
        readings = readings.where(~readings.isinf(), torch.nan)  # as a table's reader does

        timing = preprocessor.timing(age, row - first_row, network.window)
        prepared = preprocessor.prepare(readings, timing)
        past = preprocessor.past(prepared.z, prepared.age, prepared.position)
        windows = past.windows(Views.whole(prepared.given, prepared.position), network.window)
        result = assess(network, network(windows).pooled(), timing.extent(row), self.question)
        return result.rul, result.low, result.high, result.health, *result.others.values()


def export_onnx(
    predictor: Predictor, output: str | Path, level: float = LEVEL, horizon: float | None = None
) -> dict[str, str]:
    """Write `predictor` for any number of units and rows, and give the file's metadata.

    A `horizon` adds the output `p_failure`, the chance of failing within that time.
    """
    question = Question(level, horizon)
    question.check(predictor.network)
    require(
        find_spec("onnxscript"),
        "Export needs the onnx extra: pip install '.[onnx]', or pip install onnxscript.",
    )
    check_output(output, ".onnx", *predictor.checkpoint.files())
    metadata = _metadata(predictor, question)
    model = _trace(predictor, question).model_proto
    for name, value in metadata.items():
        model.metadata_props.add(key=name, value=value)
    for node in model.graph.node:  # stack traces, with the paths of the machine that exported
        node.ClearField("metadata_props")
    with atomic(output) as draft:
        draft.write_bytes(model.SerializeToString())
    return metadata


def _trace(predictor: Predictor, question: Question) -> "torch.onnx.ONNXProgram":
    network = predictor.network
    example = (
        torch.arange(EXAMPLE_ROWS) // 20,
        torch.arange(EXAMPLE_ROWS, dtype=torch.float64),
        torch.zeros(EXAMPLE_ROWS, len(network.spec.columns)),
    )
    asked_for = [] if question.horizon is None else ["p_failure"]
    # The exporter gives notices about packages that are not needed.
    logger = logging.getLogger("torch.onnx")
    log_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                EveryRow(network, bool(predictor.schema.time_is_age), question).eval(),
                example,
                input_names=INPUTS,
                output_names=[*OUTPUTS, *asked_for, *network.other_outputs],
                dynamic_shapes=[{0: torch.export.Dim("rows", min=1)}] * len(INPUTS),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"torch cannot export this network to ONNX: {error.__cause__ or error}"
        ) from error
    finally:
        logger.setLevel(log_level)
    assert program is not None
    return program


def _metadata(predictor: Predictor, question: Question) -> dict[str, str]:
    network = predictor.network
    schema = predictor.schema
    calendar = f"a calendar, in {schema.time_unit or 'its own unit'}"
    calibration = network.calibration
    is_assured = calibration.least_evidence >= lives_needed(question.level)
    caveat = "" if is_assured else f", not assured: too few calibration {calibration.counts}"
    horizon = {} if question.horizon is None else {"horizon": f"{question.horizon:g}"}
    return {
        "columns": json.dumps(network.spec.columns, ensure_ascii=False),
        "time": "the unit's age" if schema.time_is_age else calendar,
        "max_rul": f"{network.spec.max_rul:g}",
        "level": f"{question.level:g}{caveat}",
        **horizon,
        "health": json.dumps(HEALTH_STATES),
        "trained_on": predictor.checkpoint.provenance.name,
    }

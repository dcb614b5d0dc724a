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
from lightning_rul.common.hardware import start_cuda
from lightning_rul.errors import UserError, require
from lightning_rul.features.selection import position_since
from lightning_rul.inference.predictor import Predictor
from lightning_rul.inference.record_checks import in_any_column, record_flags, with_likely_faults
from lightning_rul.inference.warnings import Code
from lightning_rul.model.assessment import Question, assess_rows
from lightning_rul.model.calibration import lives_needed
from lightning_rul.model.network import RULNetwork

INPUTS = ["unit", "time", "readings"]
OUTPUTS = ["rul", "rul_low", "rul_high", "health"]
# The warnings that the graph can give. Each keeps its bit, so new ones go last.
CODES = (
    Code.UNSEEN_CONDITION,
    Code.OUT_OF_RANGE,
    Code.NO_RECENT_VALUE,
    Code.WAS_EMPTY,
    Code.FROZEN,
    Code.PLACEHOLDER,
    Code.IDLE,
    Code.SENSOR_DISAGREES,
    Code.AGE_MISFITS,
    Code.UNFLAGGED_REPAIR,
    Code.OTHER_PACE,
    Code.TIME_RESTARTED,
    Code.FEW_ROWS,
    Code.UNUSUAL_SPACING,
    Code.LONG_GAP,
)
BITS = {code: 2**number for number, code in enumerate(CODES)}
EXAMPLE_ROWS = 37  # unlike any of the network's sizes, so that the exporter ties it to none


class EveryRow(nn.Module):
    """A network's assessment of N raw rows, given life after life and in order of time."""

    def __init__(
        self, network: RULNetwork, time_is_age: bool, question: Question, with_warnings: bool
    ) -> None:
        super().__init__()
        self.network = network
        self.time_is_age = time_is_age
        self.question = question
        self.with_warnings = with_warnings

    def forward(self, unit: Tensor, time: Tensor, readings: Tensor) -> tuple[Tensor, ...]:
        network = self.network
        preprocessor = network.preprocessor
        row = torch.arange(unit.shape[0])
        before = (row - 1).clamp(min=0)
        is_new_unit = (unit != unit[before]) | (row == 0)
        position = position_since(is_new_unit | (time <= time[before]))
        age = time if self.time_is_age else time - time[row - position] + preprocessor.origin
        readings = readings.where(~readings.isinf(), torch.nan)  # as a table's reader does

        prepared = preprocessor.prepare(readings, age, position, network.window)
        past = preprocessor.past(prepared.z, prepared.age, prepared.position)
        result = assess_rows(network, prepared, past, row, self.question)
        outputs = result.rul, result.low, result.high, result.health, *result.others.values()
        if not self.with_warnings:
            return outputs
        flags = with_likely_faults(record_flags(network, readings, age, position, prepared), result)
        flags[Code.TIME_RESTARTED] = position < position_since(is_new_unit)
        codes = torch.zeros_like(row)
        for code, flag in flags.items():
            codes = codes + BITS[code] * in_any_column(flag).long()
        return *outputs, codes


def export_onnx(
    predictor: Predictor,
    output: str | Path,
    level: float = LEVEL,
    horizon: float | None = None,
    with_warnings: bool = False,
) -> dict[str, str]:
    """Write `predictor` for any number of units and rows, and give the file's metadata.

    A `horizon` adds the output `p_failure`, the chance of failing within that time.
    `with_warnings` adds the output `warnings`, a sum of the `BITS` of each row's codes.
    """
    question = Question(level, horizon)
    question.check(predictor.network)
    require(
        find_spec("onnxscript"),
        "Export needs the onnx extra: pip install '.[onnx]', or pip install onnxscript.",
    )
    check_output(output, ".onnx", *predictor.checkpoint.files())
    metadata = _metadata(predictor, question)
    if with_warnings:
        metadata["warnings"] = json.dumps({code.name: bit for code, bit in BITS.items()})
    model = _trace(predictor, question, with_warnings).model_proto
    for name, value in metadata.items():
        model.metadata_props.add(key=name, value=value)
    for node in model.graph.node:  # stack traces, with the paths of the machine that exported
        node.ClearField("metadata_props")
    with atomic(output) as draft:
        draft.write_bytes(model.SerializeToString())
    return metadata


def _trace(
    predictor: Predictor, question: Question, with_warnings: bool
) -> "torch.onnx.ONNXProgram":
    network = predictor.network
    example = (
        torch.arange(EXAMPLE_ROWS) // 20,
        torch.arange(EXAMPLE_ROWS, dtype=torch.float64),
        torch.zeros(EXAMPLE_ROWS, len(network.spec.columns)),
    )
    names = OUTPUTS + ["p_failure"] * (question.horizon is not None) + network.other_outputs
    model = EveryRow(network, predictor.schema.ages_known, question, with_warnings)
    start_cuda()  # the exporter asks CUDA for its state, which a broken driver cannot give
    # The exporter gives notices about packages that are not needed.
    logger = logging.getLogger("torch.onnx")
    log_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model.eval(),
                example,
                input_names=INPUTS,
                output_names=names + ["warnings"] * with_warnings,
                dynamic_shapes=[{0: torch.export.Dim("rows", min=1)}] * len(INPUTS),
                optimize=False,  # it doubles the time, and a runtime optimises on loading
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
    age = (
        "the unit's age" if schema.time_is_age else f"{schema.time_unit or 'time'} since it was new"
    )
    calibration = network.calibration
    is_assured = calibration.least_evidence >= lives_needed(question.level)
    caveat = "" if is_assured else f", not assured: too few calibration {calibration.counts}"
    horizon = {} if question.horizon is None else {"horizon": f"{question.horizon:g}"}
    limit = network.spec.running_when
    running = {"running": f"give the column {limit} as 1 where that holds, else 0"} if limit else {}
    return {
        "columns": json.dumps(network.spec.columns, ensure_ascii=False),
        "time": age if schema.ages_known else calendar,
        "max_rul": f"{network.spec.max_rul:g}",
        "level": f"{question.level:g}{caveat}",
        **horizon,
        **running,
        **({"resample": str(schema.resample)} if schema.resample else {}),
        "health": json.dumps(HEALTH_STATES),
        "trained_on": predictor.checkpoint.provenance.name,
    }

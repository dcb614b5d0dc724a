"""The warnings that follow from a record's numbers. They are in torch, so ONNX gives them too."""

import torch
from torch import Tensor

from lightning_rul.common.totals import running_total
from lightning_rul.features import faults
from lightning_rul.features.gaps import count_since
from lightning_rul.features.prepared import Judged, PreparedRows
from lightning_rul.features.screen import SHORTEST_SPELL
from lightning_rul.features.timing import FEW_ROWS, MOST_STEPS, RECENT_ROWS, SPACING_TOLERANCE
from lightning_rul.inference.warnings import Code
from lightning_rul.model.assessment import Assessment
from lightning_rul.model.calibration import Calibration
from lightning_rul.model.fault_model import Suspicion
from lightning_rul.model.network import RULNetwork

ROWS_TO_JUDGE_SPACING = 3
LEAST_MARGIN = 0.02
MARGIN_TIMES_LIVES = 3.0  # the fewer the lives of training, the less of the range they show
LOST_SHARE = 0.01  # of a record's rows, up to which a spell that has ended is not worth a note
# The fault model's faults, but for those of sensors, which are named one by one.
CODE_OF_FAULT = {
    faults.other_pace: Code.OTHER_PACE,
    faults.longer_life: Code.AGE_MISFITS,
    faults.wrong_age: Code.AGE_MISFITS,
    faults.unflagged_repair: Code.UNFLAGGED_REPAIR,
}
# What is enough to make a record look faulty.
CAUSES = (Code.UNSEEN_CONDITION, Code.OUT_OF_RANGE, Code.NO_RECENT_VALUE, Code.FROZEN)

Flags = dict[Code, Tensor]  # [N], or [N, C] for the first C of the model's columns


def record_flags(
    network: RULNetwork, readings: Tensor, age: Tensor, position: Tensor, prepared: PreparedRows
) -> Flags:
    """The warnings at each of N raw rows, which were `prepared`."""
    preprocessor = network.preprocessor
    return {
        **_unfamiliar(network, prepared.judged, readings, position),
        **_no_readings(prepared.judged, readings, position, preprocessor.screen.empty_after),
        Code.FEW_ROWS: prepared.extent.position < preprocessor.screen.few_rows,
        **_spacing(network, age, position),
    }


def with_likely_faults(shown: Flags, assessment: Assessment) -> Flags:
    """`shown`, and the likeliest cause where a record looks faulty and shows none by itself."""
    if assessment.suspected.shape[1] == 0:
        return shown
    suspicion = Suspicion.of(assessment.suspected)
    is_noted = assessment.looks_faulty
    for code in CAUSES:
        is_noted = is_noted & ~in_any_column(shown[code])
    likeliest = suspicion.faults.argmax(1)

    def has(fault: faults.Fault) -> Tensor:
        return is_noted & (likeliest == faults.FAULTS.index(fault))

    is_blamed = suspicion.disagreement == suspicion.disagreement.amax(1, keepdim=True)
    flags = {Code.SENSOR_DISAGREES: is_blamed & has(faults.wrong_sensors)[:, None]}
    for fault, code in CODE_OF_FAULT.items():
        flags[code] = has(fault) | flags[code] if code in flags else has(fault)
    return shown | flags


def in_any_column(flag: Tensor) -> Tensor:
    """[N] From one of the `Flags`."""
    return flag.any(1) if flag.dim() == 2 else flag


def _unfamiliar(network: RULNetwork, judged: Judged, readings: Tensor, position: Tensor) -> Flags:
    window = network.spec.window
    unseen = judged.unseen_condition[:, None]
    # In an unseen condition, no reading can be judged.
    outside = (judged.outside > _range_margin(network)) & ~unseen
    inside = ~readings[:, : outside.shape[1]].isnan() & ~outside
    # In another unit of measure, a sensor can also stay just a little outside.
    stays_outside = _within(RECENT_ROWS, outside, position)
    if torch.compiler.is_exporting() or stays_outside.any():
        stays_outside = stays_outside & ~_within(RECENT_ROWS, inside, position)
    stays_outside = stays_outside & (position >= FEW_ROWS)[:, None]
    return {
        Code.UNSEEN_CONDITION: _within(window, unseen, position)[:, 0],
        Code.OUT_OF_RANGE: _within(window, judged.far_outside & ~unseen, position) | stays_outside,
    }


def _range_margin(network: RULNetwork) -> Tensor | float:
    """The share of training's range by which a sound unit may lie outside it."""
    if not isinstance(network.calibration, Calibration):
        return LEAST_MARGIN
    return (MARGIN_TIMES_LIVES / network.calibration.lives.clamp(min=1)).clamp(min=LEAST_MARGIN)


def _no_readings(judged: Judged, readings: Tensor, position: Tensor, empty_after: Tensor) -> Flags:
    screened = judged.screened
    empty = readings.isnan() & ~screened.idle[:, None]
    other_columns = empty_after.new_full((empty.shape[1] - len(empty_after),), SHORTEST_SPELL)
    empty_after = torch.cat([empty_after, other_columns])
    run = count_since(empty, ~empty, position)
    has_no_gaps = empty_after == SHORTEST_SPELL
    is_empty = (run >= empty_after) | ((run > position[:, None]) & has_no_gaps)

    def lost(cells: Tensor, shortest: Tensor | int = SHORTEST_SPELL) -> Tensor:
        """Whether a spell of such `cells` goes on, or has taken a fair share of the record."""
        in_spell = count_since(cells, ~cells, position) >= shortest
        so_far = count_since(cells, torch.zeros_like(cells), position)
        return in_spell | (_so_far(in_spell, position) & (so_far > LOST_SHARE * position[:, None]))

    return {
        Code.NO_RECENT_VALUE: is_empty,
        Code.WAS_EMPTY: lost(empty, empty_after.clamp(min=FEW_ROWS)) & ~is_empty,
        Code.FROZEN: lost(screened.frozen),
        Code.PLACEHOLDER: lost(screened.placeholder) | screened.placeholder,
        Code.IDLE: screened.idle,
    }


def _spacing(network: RULNetwork, age: Tensor, position: Tensor) -> Flags:
    trained = network.preprocessor.row_spacing
    timing = network.preprocessor.timing(age, position, network.window)
    dense = timing.recent_spacing < trained.narrowest / SPACING_TOLERANCE
    sparse = timing.sparseness > SPACING_TOLERANCE
    longest = torch.maximum(MOST_STEPS * trained.usual, SPACING_TOLERANCE * trained.longest_gap)
    return {
        Code.UNUSUAL_SPACING: (sparse | dense) & (position >= ROWS_TO_JUDGE_SPACING),
        Code.LONG_GAP: _so_far((timing.gap > longest)[:, None], position)[:, 0],
    }


def _within(rows: int, flags: Tensor, position: Tensor) -> Tensor:
    """[N, C] Whether any of the latest so many `rows` of the same life has its flag."""
    return _so_far(flags, position.clamp(max=rows - 1))


def _so_far(flags: Tensor, rows_back: Tensor) -> Tensor:
    """[N, C] Whether a row or any of the `rows_back` [N] before it has its flag."""
    if not torch.compiler.is_exporting() and not flags.any():
        return flags
    total = running_total(flags, torch.long)
    start = torch.arange(flags.shape[0], device=flags.device) - rows_back
    return (total > total.index_select(0, start)) | flags.index_select(0, start)

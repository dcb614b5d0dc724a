"""From a network's outputs to what users get."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.common.cycles import HEALTH_STATES, LEVEL
from lightning_rul.common.distribution import FailureTime
from lightning_rul.errors import require
from lightning_rul.features.prepared import PreparedRows
from lightning_rul.features.timing import Extent
from lightning_rul.features.views import Past, Views
from lightning_rul.model.calibration import Calibration, check_level
from lightning_rul.model.doubt import weigh_doubts
from lightning_rul.model.fault_model import Suspicion
from lightning_rul.model.format_1 import Band
from lightning_rul.model.network import Outputs, RULNetwork
from lightning_rul.model.outlook import Forecast, Outlook


class Question(NamedTuple):
    """What is asked of a distribution."""

    level: float = LEVEL  # how often the interval should hold the capped RUL
    horizon: float | None = None  # the time within which the chance of failure is wanted

    def check(self, network: RULNetwork) -> None:
        """Refuse what `network` cannot answer."""
        check_level(self.level)
        require(
            self.horizon is None or not isinstance(network.calibration, Band),
            "This checkpoint has format 1, which holds no distribution and so knows no chance of "
            "failure within a horizon. Train again with this release.",
        )
        check_horizon(self.horizon, network.spec.max_rul)


def check_horizon(horizon: float | None, max_rul: float) -> None:
    """Refuse a `horizon` that a model with this cap cannot see."""
    require(
        horizon is None or 0 < horizon <= max_rul,
        f"horizon must be above 0 and at most the model's cap of {max_rul:g}, in its unit of time, "
        f"not {horizon}. To see further, train with a higher --data.max_rul.",
    )


class Assessment(NamedTuple):
    """What the network says of B windows, in the user's unit of time."""

    rul: Tensor  # [B] from 0 to the cap
    low: Tensor  # [B]
    high: Tensor  # [B]
    health: Tensor  # [B, 3] probabilities
    # [B] each: `p_failure` if a horizon was given, and whatever else the heads read.
    others: dict[str, Tensor]
    rul_if_sound: Tensor  # [B] before any doubt about the record
    looks_faulty: Tensor  # [B] more so than nearly any sound record
    suspected: Tensor  # [B, O] the fault model's outputs

    def columns(self) -> dict[str, Tensor]:
        """[B] each: the numbers of a prediction, by the names that users see."""
        interval = {"rul": self.rul, "rul_low": self.low, "rul_high": self.high}
        return interval | health_columns(self.health) | self.others

    @classmethod
    def concatenate(cls, parts: list["Assessment"]) -> "Assessment":
        """The assessments of several batches as one."""
        fields = {}
        for name, values in zip(cls._fields, zip(*parts, strict=True), strict=True):
            if name != "others":
                fields[name] = torch.cat(values)
        others = {
            name: torch.cat([part.others[name] for part in parts]) for name in parts[0].others
        }
        return cls(others=others, **fields)


def health_columns(health: Tensor) -> dict[str, Tensor]:
    """The probabilities `health` [B, 3] by the names that users see."""
    return {f"p_{state}": health[:, index] for index, state in enumerate(HEALTH_STATES)}


def assess_rows(
    network: RULNetwork,
    prepared: PreparedRows,
    past: Past,
    rows: Tensor,
    question: Question,
    fold: Tensor | None = None,
) -> Assessment:
    """What users get at `rows` of those that were `prepared`, whose `past` this is.

    Where `fold`, which has a value for each of `rows`, names a member, that one speaks alone.
    """
    views = Views.whole(prepared.given[rows], prepared.position)
    windows = past.windows(views, network.window)
    suspected = network.suspect(windows, past.unread(views), fold)
    outputs = network(windows).pooled(fold)
    return assess(network, outputs, suspected, prepared.extent.select(rows), question)


def assess(
    network: RULNetwork,
    outputs: Outputs,
    suspected: Tensor,
    extent: Extent,
    question: Question = Question(),
    by_age: Tensor | None = None,
) -> Assessment:
    """What users get from `outputs` [B, ...], which rest on records of this `extent`.

    `suspected` has the fault model's outputs. `by_age` [B] replaces the stored RUL of age alone,
    for lives that helped to make that.
    """
    values = network.read(outputs)
    cap = network.spec.max_rul
    rul = values.pop("rul").clamp(0.0, cap)
    health = values.pop("health", None)
    rul_if_sound = rul
    looks_faulty = torch.zeros_like(rul, dtype=torch.bool)
    calibration = network.calibration
    if isinstance(calibration, Band):
        assert health is not None
        low, high = calibration(rul / cap, extent, question.level)
    else:
        rul_if_sound, distribution = _if_sound(network, calibration, rul, outputs, extent, by_age)
        suspicion = Suspicion.of(suspected) if network.fault_model else None
        verdict = weigh_doubts(rul_if_sound / cap, distribution, suspicion, extent, calibration)
        rul, outlook, looks_faulty = verdict.rul * cap, verdict.outlook, verdict.looks_faulty
        tail = (1 - question.level) / 2
        low, high = outlook.quantiles(tail, 1 - tail)
        if torch.compiler.is_exporting() or extent.maybe_run.any():
            # What looks like a stop may be a fault of the sensors, so the interval covers both.
            (low_if_run,) = outlook.after((extent.maybe_run / cap).float()).quantiles(tail)
            low = low.minimum(low_if_run)
        if health is None or "health" not in network.chosen_heads:
            health = _health(network, outlook)
        if question.horizon is not None:
            values = {"p_failure": outlook.chance_within(question.horizon / cap)} | values
    low, high = (low * cap).minimum(rul), (high * cap).maximum(rul)
    return Assessment(rul, low, high, health, values, rul_if_sound, looks_faulty, suspected)


def read_as_it_is(network: RULNetwork, outputs: Outputs) -> dict[str, Tensor]:
    """`rul`, `health` and the heads' other values, for windows whose record is not known."""
    values = network.read(outputs)
    values["rul"] = values["rul"].clamp(0.0, network.spec.max_rul)
    if "health" not in values:
        now = torch.zeros_like(values["rul"])
        forecast = Forecast(network.distribution(outputs), ago=now, base_rate=now[:1])
        values["health"] = _health(network, Outlook([forecast], [torch.ones_like(now)]))
    return values


def _health(network: RULNetwork, outlook: Outlook) -> Tensor:
    spec = network.spec
    degrading, critical = (outlook.chance_within(time / spec.max_rul) for time in spec.thresholds)
    return torch.stack([1 - degrading, (degrading - critical).clamp(min=0), critical], 1)


def _if_sound(
    network: RULNetwork,
    calibration: Calibration,
    rul: Tensor,
    outputs: Outputs,
    extent: Extent,
    by_age: Tensor | None,
) -> tuple[Tensor, FailureTime]:
    """The main network's RUL and distribution, calibrated, at the latest row with readings."""
    by_age = calibration.by_age(extent.age) if by_age is None else by_age
    mixed, distribution = calibration.mix(rul, network.distribution(outputs), by_age)
    distribution = calibration.correct(distribution, extent)
    (upper_quartile,) = distribution.quantiles(0.75)
    # Age must not lift the RUL of a unit whose sensors clearly show that it is about to fail.
    limited = mixed.minimum(rul.maximum(upper_quartile * network.spec.max_rul))
    return torch.where(calibration.sensor_share > 0, limited, mixed), distribution

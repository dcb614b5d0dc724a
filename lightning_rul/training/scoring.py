"""From the network's outputs on held-out windows to a calibration and to scores."""

from typing import NamedTuple

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from lightning_rul.data.held_out import HeldOut
from lightning_rul.features.timing import Extent
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.metrics import MaintenanceRule, Outcomes
from lightning_rul.metrics.censoring import censoring_weights
from lightning_rul.model.assessment import Assessment, Question, assess, read_as_it_is
from lightning_rul.model.calibration import Calibration, Evidence, sensor_share
from lightning_rul.model.fault_model import Suspicion
from lightning_rul.model.format_1 import Band
from lightning_rul.model.network import Outputs, RULNetwork


class ViewOutputs(NamedTuple):
    """The heads' outputs for B of the held-out views."""

    numbers: Tensor
    label: Tensor
    suspected: Tensor  # the fault model's
    outputs: Outputs

    def select(self, index: Tensor) -> "ViewOutputs":
        """Those at `index`."""
        return apply_to_collection(self, Tensor, lambda values: values[index])

    def to(self, device: torch.device | str) -> "ViewOutputs":
        """These on `device`."""
        return apply_to_collection(self, Tensor, lambda values: values.to(device))


def gather(batches: list[ViewOutputs]) -> ViewOutputs:
    """All ranks' outputs on the host, each view once and in order."""
    own = _concatenate(batches).to("cpu")
    by_rank = [own]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        by_rank *= torch.distributed.get_world_size()
        torch.distributed.all_gather_object(by_rank, own)
    gathered = _concatenate(by_rank)
    numbers, order = gathered.numbers.sort(stable=True)
    is_new = (numbers.diff(prepend=numbers[:1] - 1) > 0) | (numbers < 0)
    return gathered.select(order[is_new])


def calibrate(
    network: RULNetwork, held_out: HeldOut, gathered: ViewOutputs, survival: Survival
) -> Calibration:
    """A new calibration on the host. `survival` is that of all the lives that train."""
    assert held_out.by_age is not None
    cap = network.spec.max_rul
    numbers = gathered.numbers
    outputs = gathered.outputs
    rul = network.read(outputs)["rul"].clamp(0, cap)
    by_age = held_out.by_age[numbers]
    life = held_out.life[numbers]
    extent = held_out.extent.select(numbers)
    left = held_out.rul[numbers] + extent.unread.float()  # from the row that the outputs are of
    failed = held_out.failed[numbers]
    stands_for = held_out.stands_for[numbers]

    calibration = Calibration(cap)
    calibration.fit_ages(survival, float(network.preprocessor.origin))
    failures = len(life[failed].unique())
    # Where ages are not known, any record may have started in mid-life, and age then misleads.
    counts = held_out.is_whole[numbers] | (not network.spec.ages_known)
    weight = censoring_weights(left[counts], failed[counts], cap, stands_for[counts])
    label = left[counts].clamp(max=cap)
    share = sensor_share(rul[counts], by_age[counts], label, weight, life[counts], failures)
    # A model of the window alone must not learn the age in this way, unless it is no better.
    calibration.sensor_share.fill_(share if network.spec.history else share > 0.5)

    _, distribution = calibration.mix(rul, network.distribution(outputs), by_age)
    time = (left / cap).clamp(max=1)
    evidence = Evidence(time, failed & (time < 1), stands_for, failures)
    calibration.fit(distribution, extent, evidence)
    if network.fault_model is not None and network.fault_model.is_trained:
        calibration.fit_suspicion(Suspicion.of(gathered.suspected).odds[held_out.is_whole[numbers]])
    return calibration


def assess_views(
    network: RULNetwork, held_out: HeldOut, views: ViewOutputs, question: Question
) -> Assessment:
    """What users would get for `views`, which are on the host. It is on the network's device."""
    device = network.preprocessor.origin.device
    extent = Extent(*(values[views.numbers].to(device) for values in held_out.extent))
    by_age = None if held_out.by_age is None else held_out.by_age[views.numbers].to(device)
    views = views.to(device)
    return assess(network, views.outputs, views.suspected, extent, question, by_age)


def compare(
    network: RULNetwork, held_out: HeldOut, gathered: ViewOutputs, rule: MaintenanceRule
) -> Outcomes:
    """The predictions for the whole records, beside their labels."""
    whole = gathered.select(held_out.is_whole[gathered.numbers])
    numbers = whole.numbers
    spec = network.spec
    has_distribution = not isinstance(network.calibration, Band)
    question = Question(horizon=rule.horizon or (spec.critical_rul if has_distribution else None))
    assessment = assess_views(network, held_out, whole, question)
    p_failure = assessment.others.get("p_failure")
    life = held_out.life[numbers]
    truth = held_out.rul[numbers]
    return Outcomes(
        max_rul=spec.max_rul,
        critical=spec.critical_rul,
        life=life,
        rul=truth,
        failed=held_out.failed[numbers],
        health=spec.health(truth),
        prediction=assessment.rul.cpu(),
        low=assessment.low.cpu(),
        high=assessment.high.cpu(),
        predicted_health=assessment.health.argmax(1).cpu(),
        stands_for=held_out.stands_for[numbers],
        horizon=question.horizon,
        p_failure=None if p_failure is None else p_failure.cpu(),
        by_age=None if held_out.by_age is None else held_out.by_age[numbers],
        unmixed=network.read(whole.outputs)["rul"].clamp(0, spec.max_rul),
    )


def compare_with_labels(network: RULNetwork, gathered: ViewOutputs) -> Outcomes:
    """The predictions for a plain loader's windows, each of which counts as a life."""
    values = read_as_it_is(network, gathered.outputs)
    spec = network.spec
    label = gathered.label
    return Outcomes(
        max_rul=max(spec.max_rul, float(label.max())),  # the labels count as they are
        critical=spec.critical_rul,
        life=torch.arange(len(label)),
        rul=label,
        failed=torch.ones_like(label, dtype=torch.bool),
        health=spec.health(label),
        prediction=values["rul"],
        low=values["rul"],
        high=values["rul"],
        predicted_health=values["health"].argmax(1),
        stands_for=torch.ones_like(label),
    )


def validation_scores(
    network: RULNetwork, outcomes: Outcomes, rule: MaintenanceRule
) -> dict[str, float]:
    """The `val/` tags. These units calibrated, so coverage is left out."""
    scores = outcomes.window_scores() | outcomes.life_scores(rule) | outcomes.chance_scores()
    scores["interval_score"] = outcomes.interval_scores()["interval_score"]
    if isinstance(network.calibration, Calibration):
        scores["sensor_share"] = float(network.calibration.sensor_share)
    return tagged("val/", scores)


def benchmark_scores(outcomes: Outcomes) -> dict[str, float]:
    """The `test/` tags, of each unit's last window, and `test/all_windows/` of every window."""
    last = outcomes.last_windows()
    of_last = _all_scores(last) | last.uncapped_scores()
    return tagged("test/", of_last) | tagged("test/all_windows/", _all_scores(outcomes))


def _all_scores(outcomes: Outcomes) -> dict[str, float]:
    return outcomes.window_scores() | outcomes.interval_scores() | outcomes.chance_scores()


def _concatenate(parts: list[ViewOutputs]) -> ViewOutputs:
    numbers, labels, suspected, outputs = zip(*parts, strict=True)
    of_heads = Outputs(map(torch.cat, zip(*outputs, strict=True)))
    return ViewOutputs(torch.cat(numbers), torch.cat(labels), torch.cat(suspected), of_heads)


def tagged(prefix: str, scores: dict[str, float]) -> dict[str, float]:
    """`scores` with `prefix` before each name."""
    return {prefix + name: value for name, value in scores.items()}

"""What lives that did not train say about a network: how far to trust it, and how wide to go."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lightning_rul.common.distribution import FailureTime
from lightning_rul.errors import require
from lightning_rul.features.timing import Extent
from lightning_rul.features.views import LATE_START
from lightning_rul.fleet.lifetimes import Survival

AGES = 2048  # at which the RUL of age alone is stored
# How large each correction is expected to be: of the location and its slope, of the log scale and
# its slopes on the location, on shortness and on a late start, and of the log rate.
PRIORS = (0.1, 0.2, 1.0, 1.0, 1.0, 0.5, 2.0)
SAMPLES_PER_LIFE = 4  # what the rows of one life are worth as independent ones
SOLVER_STEPS = 15
WILDEST_MISS = 20.0  # nats. A few rows that are wrong beyond repair must not spoil all the others.
FAILURES_FOR_TEST = 9
# No held-out life shows how much wider a record is that is k times sparser than all of training.
# If all of the error came from noise it would be k ** 0.5, and half of that power is allowed for.
SPARSENESS_POWER = 0.25
SOUND_SHARES = (0.9, 0.99, 1.0)  # of the sound records, for the quantiles of their odds of a fault
LEAST_ODDS = -5.0


class Evidence(NamedTuple):
    """M held-out records and what became of them. Times are shares of the cap."""

    time: Tensor  # the capped time left, or a lower bound on it
    fails_then: Tensor
    stands_for: Tensor  # the rows that each represents
    lives: int  # that failed


class Calibration(nn.Module):
    """Mixes the network's RUL with that of age alone, and corrects its distribution."""

    counts = "lives"

    sensor_share: Tensor  # the network's share in the RUL; 0 where it adds nothing to age
    corrections: Tensor  # [len(PRIORS)]
    lives: Tensor  # that failed, among those that it was fitted to
    oldest: Tensor  # the last of the `AGES`, since new
    rul_by_age: Tensor  # [AGES]
    base_rate: Tensor  # the fleet's failures per cap
    sound_odds: Tensor  # [3] the fault model's log-odds at the `SOUND_SHARES`

    def __init__(self, max_rul: float) -> None:
        super().__init__()
        self.max_rul = max_rul
        self.register_buffer("sensor_share", torch.ones(()))
        self.register_buffer("corrections", torch.zeros(len(PRIORS)))
        self.register_buffer("lives", torch.zeros((), dtype=torch.int64))
        self.register_buffer("oldest", torch.ones((), dtype=torch.float64))
        self.register_buffer("rul_by_age", torch.zeros(AGES))
        self.register_buffer("base_rate", torch.zeros(()))
        self.register_buffer("sound_odds", torch.full((len(SOUND_SHARES),), math.inf))

    def fit_ages(self, survival: Survival, origin: float) -> None:
        """Store the RUL by age of this `survival`, in which a new unit has the age `origin`."""
        oldest = max(survival.ages[-1] - origin, self.max_rul / AGES)
        ages = origin + np.linspace(0, oldest, AGES)
        self.oldest.fill_(oldest)
        self.rul_by_age.copy_(torch.from_numpy(survival.expected_rul(ages, self.max_rul)))
        self.base_rate.fill_(survival.mean_rate() * self.max_rul)

    def fit_suspicion(self, odds: Tensor) -> None:
        """Learn how high the fault model's log-odds get for sound records that it has not met."""
        self.sound_odds.copy_(odds.quantile(torch.tensor(SOUND_SHARES)).clamp(min=LEAST_ODDS))

    def excess_odds(self, odds: Tensor) -> Tensor:
        """[3, B] How far the log-odds exceed those of most, nearly all and all sound records.

        A prediction by age alone has no use for them.
        """
        return (odds - self.sound_odds[:, None]).masked_fill(self.sensor_share == 0, -math.inf)

    def by_age(self, age: Tensor) -> Tensor:
        """[B] The RUL of units of this `age` since new, if nothing else is known."""
        place = (age / self.oldest).clamp(0, 1) * (AGES - 1)
        knot = place.long().clamp(max=AGES - 2)
        below = self.rul_by_age[knot]
        return below + (place - knot).float() * (self.rul_by_age[knot + 1] - below)

    def mix(
        self, rul: Tensor, distribution: FailureTime, by_age: Tensor
    ) -> tuple[Tensor, FailureTime]:
        """The RUL and its uncorrected distribution, from the network's and from `by_age` [B]."""
        rul = by_age + self.sensor_share * (rul - by_age)
        of_age = FailureTime.around(by_age / self.max_rul)
        pairs = zip(distribution, of_age, strict=True)
        return rul, FailureTime(*(torch.where(self.sensor_share > 0, *pair) for pair in pairs))

    def fit(self, distribution: FailureTime, extent: Extent, evidence: Evidence) -> None:
        """Find the likeliest corrections of `distribution`. All is on the host."""
        with torch.inference_mode(False), torch.enable_grad():
            corrections = _likeliest(distribution, self._covariates(distribution, extent), evidence)
        self.corrections.copy_(corrections)
        self.lives.fill_(evidence.lives)

    def correct(self, distribution: FailureTime, extent: Extent) -> FailureTime:
        """`distribution` as the held-out lives corrected it, and widened."""
        covariates = self._covariates(distribution, extent)
        return self.widen(_corrected(distribution, covariates, self.corrections), extent)

    def widen(self, distribution: FailureTime, extent: Extent) -> FailureTime:
        """`distribution`, wider where few lives failed and where a record is sparse."""
        # The variance of a new draw, where mean and spread come from n others, as Student has it.
        lives = self.lives.clamp(min=4)
        widening = torch.log((lives + 1) / (lives - 3)) / 2
        widening = widening + SPARSENESS_POWER * extent.sparseness.float().clamp(min=1.0).log()
        return distribution._replace(log_scale=distribution.log_scale + widening)

    @property
    def least_evidence(self) -> int:
        """The least that `evidence_for` gives."""
        return int(self.lives)

    def evidence_for(self, extent: Extent) -> Tensor:
        """[B] How many of what this `counts` stand behind the interval of each record."""
        return self.lives.expand(len(extent.age))

    def _covariates(self, distribution: FailureTime, extent: Extent) -> Tensor:
        """[3, B] What the corrections vary with."""
        started_late = (extent.first_age / self.max_rul / LATE_START).float().clamp(0, 1)
        location = distribution.location.clamp(0.0, 1.2) - 0.7
        return torch.stack([location, (extent.position + 1.0).rsqrt(), started_late])


def check_level(level: float) -> None:
    """Refuse a `level` that no interval can have."""
    require(0 < level < 1, f"level must lie between 0 and 1, such as 0.9 for 90%, not {level}.")


def lives_needed(level: float) -> int:
    """The fewest failed lives that can show an interval to hold at `level`."""
    check_level(level)
    return math.ceil(level / (1 - level) - 1e-9)


def sensor_share(
    rul: Tensor, by_age: Tensor, label: Tensor, weight: Tensor, life: Tensor, failures: int
) -> float:
    """The share of `rul` in the best mix with `by_age`; 0 if its gain may well be chance.

    The tensors are [M]. The rows of a life are not independent, so the gain is summed by life. A
    few lives could never show a gain to be more than chance, and so need not.
    """
    lead = (rul - by_age).double()
    miss = (label - by_age).double()
    share = ((weight * lead * miss).sum() / (weight * lead.square()).sum()).nan_to_num().clamp(0, 1)
    gains = life.bincount(weight * (miss.square() - (miss - share * lead).square()))
    sizes = life.bincount(weight.double())
    standard_error = (gains - gains.sum() * sizes / sizes.sum()).square().sum().sqrt()
    return float(share) if gains.sum() > standard_error or failures < FAILURES_FOR_TEST else 0.0


def _corrected(distribution: FailureTime, covariates: Tensor, corrections: Tensor) -> FailureTime:
    location, log_scale, log_rate = distribution
    return FailureTime(
        location + corrections[0] + corrections[1] * covariates[0],
        log_scale + corrections[2] + corrections[3:6] @ covariates,
        log_rate + corrections[6],
    )


def _likeliest(distribution: FailureTime, covariates: Tensor, evidence: Evidence) -> Tensor:
    distribution = FailureTime(*(values.clone() for values in distribution))
    covariates = covariates.clone()
    time = evidence.time.clone()
    fails_then = evidence.fails_then.clone()
    # The evidence lies in the failures, however many rows of sound units stand beside them.
    failing_rows = (evidence.stands_for * fails_then).sum().clamp(min=1)
    samples = SAMPLES_PER_LIFE * max(evidence.lives, 1)
    weight = evidence.stands_for / failing_rows
    priors = torch.tensor(PRIORS)
    standardised = torch.zeros(len(PRIORS), requires_grad=True)
    solver = torch.optim.LBFGS(
        [standardised], max_iter=SOLVER_STEPS, tolerance_change=1e-5, line_search_fn="strong_wolfe"
    )

    def cost() -> Tensor:
        solver.zero_grad()
        corrected = _corrected(distribution, covariates, standardised * priors)
        of_rows = corrected.log_likelihood(time, fails_then).clamp(min=-WILDEST_MISS)
        likelihood = (weight * of_rows).sum()
        total = standardised.square().sum() / (2 * samples) - likelihood
        total.backward()
        return total

    solver.step(cost)
    return standardised.detach() * priors

"""Faults of a record, made at random, for the fault model to learn from.

Each one changes a `Course`, at a cost that does not depend on the record's length. So they can be
stacked. Times are multiples of the cap.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.course import NEVER_READ, Course

LEVEL_SPAN = 1 / 8  # over which a sensor's level at some time is taken
WILD_OFFSET = 8  # standard deviations


class Case(NamedTuple):
    """B records, and what their faults have done."""

    course: Course
    pace: Tensor  # [B] how many times sooner than its real life each one fails


class Dice(NamedTuple):
    """What faults are drawn from."""

    generator: torch.Generator
    records: int  # B
    lively: Tensor  # [S] the sensors that can go wrong
    zero: Tensor  # [S] the z-score of a reading of 0
    failed_lives: Callable[[], Course]  # draws B of them, at random

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        """[B]"""
        return low + (high - low) * self._draws(self.records)

    def log_uniform(self, low: float, high: float) -> Tensor:
        """[B]"""
        return self.uniform(math.log(low), math.log(high)).exp()

    def chance(self, share: float) -> Tensor:
        """[B] True for about that `share`."""
        return self.uniform() < share

    def onset(self, course: Course) -> Tensor:
        """[B] How long ago a fault began. A fair share of them are as old as their records."""
        return self.log_uniform(0.04, 4).minimum(course.length)

    def sensors(self, others: Tensor) -> Tensor:
        """[B, S] One sensor, and each of the rest with the chance `others` [B]."""
        draws = self._draws(self.records, len(self.lively)) + ~self.lively
        return (draws == draws.amin(1, keepdim=True)) | (draws < others[:, None])

    def _draws(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)


def dead_sensors(case: Case, dice: Dice) -> Case:
    """Some sensors have given no reading for a while, or never any."""
    course = case.course
    dead = dice.sensors(dice.chance(0.5) * dice.uniform(0, 1.1))
    onset = dice.log_uniform(0.03, 4).minimum(course.length)
    never = (onset == course.length)[:, None] & dice.chance(0.7)[:, None]
    value = course.mean(onset, course.mean_gap) * ~never
    held = course.held(onset[:, None] * dead, value, course.area(onset[None])[0] * dead)
    unread = torch.where(never, NEVER_READ, onset[:, None])
    changed = replace(
        held,
        reading=torch.where(dead, value, course.reading),
        unread=torch.where(dead, unread, course.unread),
    )
    return case._replace(course=changed)


def wrong_sensors(case: Case, dice: Dice) -> Case:
    """One sensor or more have stepped, drifted or lost gain, or were wrong until set right."""
    course = case.course
    a_second = dice.chance(0.2) * 1.5 / dice.lively.sum().clamp(min=4)
    wrong = dice.sensors(torch.where(dice.chance(0.15), dice.uniform(0.3, 1.5), a_second))
    loses_gain = dice.chance(0.4)
    onset = torch.where(loses_gain & dice.chance(0.5), course.length, dice.onset(course))
    lost_gain = (loses_gain * dice.log_uniform(0.15, 1))[:, None] * wrong
    span = torch.full_like(onset, LEVEL_SPAN)
    wear = course.mean(0 * onset, span) - course.mean(course.length, span)
    # Most steps hide wear, because those are the ones that make a prediction late.
    direction = torch.where(dice.chance(0.8)[:, None] == (wear < 0), 1, -1)
    step = dice.log_uniform(0.5, 5)[:, None] * direction
    level = course.mean(onset, span)
    # A sensor that loses gain also reads nearer to 0. Where that would be wild, any offset does.
    offset = lost_gain * (dice.zero - level)
    offset = torch.where(offset.abs() < WILD_OFFSET, offset, step * dice.uniform(0, 0.5)[:, None])
    size = torch.where(loses_gain[:, None], offset, step) * wrong
    area_since = course.area(onset[None])
    drifts = dice.chance(0.2)
    was_set_right = ~drifts & ~loses_gain & dice.chance(0.25) & (onset < course.length)

    def area(back: Tensor) -> Tensor:
        real = course.area(back)
        since = back.minimum(onset)
        real_since = torch.where((back < onset)[..., None], real, area_since)
        shifted = since - drifts * since.square() / (2 * onset).clamp(min=1e-6)
        shifted = shifted - was_set_right * back
        lost = lost_gain * (real_since - level * since[..., None])
        return real + size * shifted[..., None] - lost

    shift = size * ~was_set_right[:, None] - lost_gain * (course.reading - level)
    changed = replace(course, area=area, reading=course.reading + shift)
    return case._replace(course=changed)


def longer_life(case: Case, dice: Dice) -> Case:
    """The unit went without wear for a while: mostly before it began to wear, or in between."""
    course = case.course
    duration = dice.log_uniform(0.2, 6)
    end = course.length * torch.where(dice.chance(0.7), 1, dice.uniform())
    level = course.mean(end, torch.full_like(end, LEVEL_SPAN))

    def area(back: Tensor) -> Tensor:
        paused = (back - end).clamp(min=0).minimum(duration)
        return course.area(back - paused) + level * paused[..., None]

    return case._replace(course=replace(course, area=area, length=course.length + duration))


def wrong_age(case: Case, dice: Dice) -> Case:
    """The counter was raised, or was started again in mid-life."""
    course = case.course
    restarts = dice.chance(0.35)
    first_age = (course.first_age + dice.log_uniform(0.3, 15)) * ~restarts
    length = torch.where(restarts, dice.log_uniform(0.1, 1.5).minimum(course.length), course.length)
    return case._replace(course=replace(course, first_age=first_age, length=length))


def unflagged_repair(case: Case, dice: Dice) -> Case:
    """Another life went before, and the record runs on through its repair."""
    course = case.course
    earlier = dice.failed_lives()

    def area(back: Tensor) -> Tensor:
        own = back.minimum(course.length)
        return course.area(own) + earlier.area(back - own)

    length = course.length + earlier.length
    changed = replace(course, area=area, length=length, first_age=earlier.first_age)
    return case._replace(course=changed)


def other_pace(case: Case, dice: Dice) -> Case:
    """The unit wears faster than its like, or now and then slower: always, or since some time."""
    course = case.course
    pace = torch.where(dice.chance(0.85), dice.log_uniform(1.4, 5), dice.log_uniform(0.3, 0.7))
    real_onset = torch.where(dice.chance(0.5), course.length, dice.onset(course))
    onset = real_onset / pace
    area_since = course.area(real_onset[None])

    def area(back: Tensor) -> Tensor:
        since = back.minimum(onset)
        real = course.area(since * pace + back - since)
        real_since = torch.where((back < onset)[..., None], real, area_since)
        return real - real_since * (1 - 1 / pace)[:, None]

    length = course.length - real_onset + onset
    first_age = course.first_age / torch.where(real_onset == course.length, pace, 1)
    changed = replace(course, area=area, length=length, first_age=first_age)
    return case._replace(course=changed, pace=case.pace * pace)


Fault = Callable[[Case, Dice], Case]
# In the order in which they are stacked: what happens to a machine, and then to its record.
FAULTS: tuple[Fault, ...] = (
    other_pace,
    longer_life,
    unflagged_repair,
    wrong_age,
    wrong_sensors,
    dead_sensors,
)

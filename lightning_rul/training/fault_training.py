"""Training the fault model. That happens once, before the main network's first step."""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from lightning_rul.data.faulty_samples import FaultSampler, FaultySamples
from lightning_rul.data.training_batches import TrainingBatches
from lightning_rul.model.fault_model import FaultModel, Suspicion
from lightning_rul.optim import FusedAdamW, OneCycle

BATCH_SIZE = 384
LONGEST_EPOCH = 300  # steps
STEPS_PER_DRAW = 60
USES = 3  # of each sample: making one costs more than learning from it
SOUND_SAMPLES = 4000  # from which the sensors' agreement is learnt
CAUSE_WEIGHT = 0.5  # of naming the fault
LEARNING_RATE = 0.02


def train_fault_model(model: FaultModel, data: TrainingBatches) -> None:
    """Train on the lives of `data`. All ranks take the same steps, and so need not talk."""
    if data.augmenter is None or not data.augmenter.settings.faults:
        return
    steps = math.ceil(data.augmenter.settings.faults * min(len(data), LONGEST_EPOCH))
    pool, generator = data.pool_for_faults()
    sampler = FaultSampler(pool, data.preprocessor, data.augmenter, generator)
    model.agreement.fit(model.by_group(sampler.group([], SOUND_SAMPLES).channels))
    model.requires_grad_(True)
    optimizer = FusedAdamW(model.parameters(), LEARNING_RATE)
    schedule = OneCycle(optimizer)
    schedule.total_steps = steps
    for first_step in range(0, steps, STEPS_PER_DRAW):
        batches = min(STEPS_PER_DRAW, steps - first_step)
        samples = sampler.draw(BATCH_SIZE * math.ceil(batches / USES))
        samples = samples._replace(channels=model.inputs(samples.channels, samples.unread))
        order = torch.randperm(batches * BATCH_SIZE, generator=generator, device=generator.device)
        for index in (order % len(samples.time)).split(BATCH_SIZE):
            batch = samples.select(index)
            _loss(model(batch.channels), batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    model.requires_grad_(False)
    model.is_trained.fill_(True)


def _loss(outputs: Tensor, batch: FaultySamples) -> Tensor:
    """Of the members' `outputs` [K, B, O]. No member learns its own fold."""
    members = len(outputs)
    suspicion = Suspicion.of(outputs.flatten(0, 1))
    is_faulty = batch.faults.any(1).repeat(members)
    likelihood = suspicion.distribution.log_likelihood(
        batch.time.repeat(members), batch.fails_then.repeat(members)
    )
    weight = batch.weight.repeat(members) * is_faulty
    of_odds = cross_entropy(suspicion.odds, is_faulty.float(), reduction="none")
    causes = batch.faults.float().repeat(members, 1)
    of_causes = cross_entropy(suspicion.faults, causes, reduction="none")
    losses = of_odds + CAUSE_WEIGHT * of_causes.sum(1) - weight * likelihood
    learns = batch.fold != torch.arange(members, device=outputs.device)[:, None]
    return (losses * learns.flatten()).mean()

"""The steps of a training run that can be stopped and resumed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from handwire.support.files import atomic_write
from handwire.support.parallel import Progress
from handwire.training.networks.forward import Tensor

CHECKPOINT_EVERY = 250


def resumed_steps(
    steps: int, state: Sequence[Tensor], checkpoint: Path, progress: Progress
) -> Iterator[int]:
    """Yield each step that is left. `state` is filled from the checkpoint, and saved to it."""
    done = 0
    if checkpoint.exists():
        done, saved = torch.load(checkpoint, weights_only=True)
        for tensor, value in zip(state, saved, strict=True):
            tensor.detach().copy_(value)
    for step in range(done, steps):
        yield step
        if (step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == steps:
            with atomic_write(checkpoint) as file:
                torch.save((step + 1, [each.detach() for each in state]), file)
        progress(checkpoint.name.partition(".")[0], step + 1, steps)

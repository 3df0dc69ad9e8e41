"""Trains a small network from nothing, with batch normalisation. It is meant for a GPU."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import cast

import torch

from handwire.training.networks.forward import (
    PRECISION,
    Tensor,
    forward,
    scaled,
    weights_of,
    with_weights,
)
from handwire.training.networks.lessons import Lessons
from handwire_kernels.network_layout import CONVOLUTION, DEPTHWISE, LINEAR, RELU, Layer, Network

Run = Callable[[Tensor], list[Tensor]]  # from pictures, 0 to 255, to a network's outputs
Loss = Callable[..., Tensor]  # of the student's `Run`, and then the columns of a batch

RATE, WEIGHT_DECAY = 4e-3, 0.05
WARM_UP_STEPS = 300
REPORTS = 20


class Layers(list[Layer]):
    """A network's table, which grows by a layer or a block at a time."""

    def add(
        self, channels: int, side: int = 1, stride: int = 1, kind: int = CONVOLUTION, **rest: int
    ) -> None:
        """Add a layer that reads the last one, and is padded to keep the size over its stride."""
        padding = ((side - stride) // 2,) * 2 + ((side - stride + 1) // 2,) * 2
        layer = Layer(kind, len(self), channels, side, stride, 1, *padding, activation=RELU)
        self.append(layer._replace(**rest))

    def add_block(self, channels: int, widened: int, stride: int = 1) -> None:
        """Add an inverted residual block (Sandler et al., 2018)."""
        added = len(self) * (stride == 1 and self[-1].channels == channels)
        self.add(widened)
        self.add(widened, 5, stride, DEPTHWISE)
        self.add(channels, added=added, activation=LINEAR)


def teacher(network: Network, device: str) -> Run:
    """Return a trained network as a function of RGB pictures."""
    precision = torch.float16 if device == "cuda" else torch.float32
    weights = [[each.to(device) for each in parts] for parts in weights_of(network)]
    return lambda pictures: _outputs(
        network, forward(network, weights, scaled(network, pictures, precision))
    )


def _outputs(network: Network, maps: list[Tensor]) -> list[Tensor]:
    return [maps[output].permute(0, 2, 3, 1).float() for output in network.outputs]


def taught(
    start: Network, lessons: Lessons, loss: Loss, batch: int, seconds: float, device: str
) -> Network:
    """Return the trained network. The rate falls to 0 over `seconds`, however many steps fit."""
    weights = [[each.to(device) for each in parts] for parts in weights_of(start)]
    norms = {
        index: torch.nn.BatchNorm2d(layer.channels, momentum=0.02, device=device)
        for index, layer in enumerate(start.layers, start=1)
        if index not in start.outputs
    }
    for index, norm in norms.items():
        torch.nn.init.constant_(norm.weight, 0.2 if start.layers[index - 1].added else 1)
        weights[index - 1][1].zero_()
    filters = [parts[0].requires_grad_() for parts in weights]
    others = [weights[output - 1][1].requires_grad_() for output in start.outputs]
    others += [each for norm in norms.values() for each in norm.parameters()]
    rate, is_gpu = torch.zeros((), device=device), device == "cuda"
    groups = [{"params": filters}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(
        groups, rate, (0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True, capturable=is_gpu
    )
    mean_loss = torch.zeros((), device=device)

    def run(pictures: Tensor) -> list[Tensor]:
        inputs = scaled(start, pictures, torch.float32).to(torch.bfloat16 if is_gpu else PRECISION)
        return _outputs(start, forward(start, weights, inputs, norms))

    def step() -> None:
        optimiser.zero_grad()
        value = loss(run, *lessons.draw(batch))
        value.backward()
        torch.nn.utils.clip_grad_norm_(filters + others, 1.0)
        optimiser.step()
        mean_loss.lerp_(value.detach(), 0.01)

    advance, started_s, steps, reports = _recorded(step) if is_gpu else step, monotonic(), 0, 0
    while (share := (monotonic() - started_s) / seconds) < 1:
        lessons.take_in()
        steps += 1
        rate.fill_(RATE * min(steps / WARM_UP_STEPS, 1, 1.3 * (1 - share)))
        advance()
        latest = float(mean_loss)  # this waits for the GPU, so that the clock is right
        if share * REPORTS >= reports + 1:
            reports += 1
            print(f"step {steps}, {lessons.made} samples: loss {latest:.4f}", flush=True)
    return _folded(start, weights, norms)


def _recorded(step: Callable[[], None]) -> Callable[[], None]:
    """Return the step as a CUDA graph: its launches take longer than its kernels."""
    torch.backends.cudnn.benchmark = True
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step()
    return cast(Callable[[], None], graph.replay)


def _folded(start: Network, weights: Sequence[list[Tensor]], norms: dict[int, Tensor]) -> Network:
    for index, norm in norms.items():
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        filters = weights[index - 1][0] * gain[:, None, None, None]
        weights[index - 1][:2] = filters, norm.bias - gain * norm.running_mean
    return with_weights(start, [[each.cpu() for each in parts] for parts in weights]).check()

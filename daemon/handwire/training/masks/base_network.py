"""Fits the mask network, and folds it into the kernels' layout."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handwire.estimators.masks.network import STORED_LAYER, mask_network
from handwire.support.parallel import Progress, no_progress
from handwire.training.masks.materials import Materials
from handwire.training.masks.scenes import Composer, mirrored
from handwire_kernels.mask_layout import HAND, INPUT_CHANNELS, LEFT, NOT_FOREARM, SLOPES
from handwire_kernels.network_layout import Network

# Down to 16x9, where dilation takes in the whole frame, and back up to 128x72.
LAYERS = np.array(
    [
        # source, channels, side, stride, dilation, added, rectified
        (0, 16, 3, 2, 1, 0, 1),
        (1, 32, 3, 2, 1, 0, 1),
        (2, 48, 3, 2, 1, 0, 1),
        (3, 48, 3, 1, 1, 3, 1),
        (4, 64, 3, 2, 1, 0, 1),
        (5, 64, 3, 1, 1, 5, 1),
        (6, 64, 3, 1, 2, 6, 1),
        (7, 64, 3, 1, 3, 7, 1),
        (8, 48, 1, 1, 1, 0, 0),
        (4, 48, 1, 1, 1, 9, 1),
        (10, 32, 3, 1, 1, 0, 1),
        (2, 32, 1, 1, 1, 11, 1),
        (12, 16, 3, 1, 1, 0, 0),
        (1, 16, 1, 1, 1, 13, 1),
        (14, 16, 1, 1, 1, 0, 0),
    ],
    STORED_LAYER,
)
SLOPE_GAIN = 4.0  # slopes are much larger than the other answers
RATE = 6e-3
POOL_BATCHES = 48
USES_A_SCENE = 5
WARM_UP_STEPS = 3  # before a CUDA graph may be captured


def train_context(
    materials: Materials,
    steps: int,
    batch: int = 64,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Network:
    torch.manual_seed(seed)
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    composer = Composer(materials, batch, device)
    modules = build().to(device, memory_format=torch.channels_last)
    rate = torch.tensor(0.0, device=device)
    optimiser = torch.optim.AdamW(
        modules.parameters(), rate, (0.9, 0.98), weight_decay=0.03, capturable=on_gpu, fused=on_gpu
    )

    # Composing a scene costs more than learning from it, so each is used a few times.
    pool = torch.cat([composer.compose().half() for _ in range(min(POOL_BATCHES, steps))])
    fresh = torch.empty_like(pool[:batch])

    def learn() -> None:
        scenes = pool[torch.randint(len(pool), (batch,), device=device)].float()
        scenes[::2] = mirrored(scenes[::2])
        with torch.autocast(device, torch.bfloat16, enabled=on_gpu, cache_enabled=False):
            inputs = scenes[:, :INPUT_CHANNELS].contiguous(memory_format=torch.channels_last)
            cells = forward(modules, inputs)
        optimiser.zero_grad()
        _loss(cells.float(), scenes).backward()
        optimiser.step()

    wrap = _replayed if on_gpu else lambda work: work
    step, compose = wrap(learn), wrap(lambda: fresh.copy_(composer.compose()))
    for done in range(steps):
        if done % USES_A_SCENE == 0:
            compose()
            start = done // USES_A_SCENE * batch % len(pool)
            pool[start : start + batch] = fresh
        rate.fill_(RATE * min((done + 1) / (0.03 * steps), 1 - done / steps))
        step()
        progress("mask network", done + 1, steps)
    return folded(modules)


def _replayed(work: Callable[[], object]) -> Callable[[], object]:
    """As a CUDA graph: the work is a thousand small launches."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(WARM_UP_STEPS):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    replay: Callable[[], object] = graph.replay
    return replay


def build() -> nn.ModuleList:
    widths, modules = [INPUT_CHANNELS, *LAYERS["channels"].tolist()], nn.ModuleList()
    for index, (source, channels, side, stride, dilation, *_) in enumerate(
        LAYERS.tolist(), start=1
    ):
        convolution = nn.Conv2d(
            widths[source], channels, side, stride, side // 2 * dilation, dilation
        )
        is_last = index == len(LAYERS)
        modules.append(nn.Sequential(convolution, *([] if is_last else [nn.BatchNorm2d(channels)])))
    return modules


def forward(modules: nn.ModuleList, inputs: Tensor) -> Tensor:
    maps = [inputs]
    for module, (source, *_, added, rectified) in zip(modules, LAYERS.tolist(), strict=True):
        output = module(maps[source])
        if added:
            is_smaller = maps[added].shape != output.shape
            output = output + (
                _enlarged(maps[added]).to(output.dtype) if is_smaller else maps[added]
            )
        maps.append(output.relu() if rectified else output)
    return maps[-1]


def _enlarged(cells: Tensor) -> Tensor:
    return functional.interpolate(cells, scale_factor=2, mode="bilinear")


def _loss(cells: Tensor, scenes: Tensor) -> Tensor:
    def cross_entropy(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, truth, weights)

    bgr, _, left, right, along = scenes.split([3, 1, 1, 1, 1], dim=1)
    cover = (left + right).clamp(0, 1)
    slopes = SLOPE_GAIN * cells[:, SLOPES : SLOPES + 3]
    at_black = cells[:, HAND, None] - (slopes * functional.avg_pool2d(bgr, 2)).sum(1, keepdim=True)
    logits = _enlarged(at_black) + (_enlarged(slopes) * bgr).sum(1, keepdim=True)
    found = logits.sigmoid()
    dice = (2 * (found * cover).sum((1, 2, 3)) + 200) / ((found + cover).sum((1, 2, 3)) + 200)

    left, cell_cover, is_near = (
        functional.avg_pool2d(each, 2) for each in (left, cover, cover * (along < 1))
    )
    whole = cell_cover + 1e-4
    return (
        cross_entropy(
            logits, cover, 1 + 0.5 * cover + (1 - cover) * found.detach()
        )  # false hands cost more
        + 0.1 * (1 - dice).mean()
        + 0.3 * cross_entropy(cells[:, HAND, None], cell_cover, 1 + 0.5 * cell_cover)
        + 0.7 * cross_entropy(cells[:, LEFT, None], left / whole, cell_cover)
        + 0.3 * cross_entropy(cells[:, NOT_FOREARM, None], is_near / whole, cell_cover)
    )


def folded(modules: nn.ModuleList) -> Network:
    """With batch normalisation and the slopes' gain taken into the weights."""
    parts = []
    for convolution, *norms in modules.eval():
        if norms:
            convolution = nn.utils.fuse_conv_bn_eval(convolution, norms[0])
        weights, biases = (
            each.detach().cpu().numpy().copy() for each in (convolution.weight, convolution.bias)
        )
        if not norms:
            weights[SLOPES : SLOPES + 3] *= SLOPE_GAIN
            biases[SLOPES : SLOPES + 3] *= SLOPE_GAIN
        parts += [weights.ravel(), biases]
    return mask_network(LAYERS, np.concatenate(parts))

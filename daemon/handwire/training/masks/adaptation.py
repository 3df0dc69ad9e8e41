"""Adapts a mask network to a user's labelled frames, in seconds."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from handwire.datasets.color import Example
from handwire.datasets.masks import UNSIDED
from handwire.estimators.masks.network import from_stored, to_stored
from handwire.support.parallel import Progress, on_all_cores
from handwire.training.adam import VARIANCE_KEPT, adam_step
from handwire.training.masks.backprop import backpropagate, transposed
from handwire.training.masks.forward import ForwardPass
from handwire.training.masks.materials import ALONG_STEPS, Materials
from handwire.training.masks.scenes import compose_elsewhere
from handwire_kernels.arrays import F32, U8
from handwire_kernels.backend import NetworkKernel
from handwire_kernels.cpu.masks import shrink
from handwire_kernels.jit import jit
from handwire_kernels.mask_layout import (
    CELLS_ACROSS,
    CELLS_DOWN,
    HAND,
    INPUT_HEIGHT,
    INPUT_WIDTH,
    LEFT,
    NOT_FOREARM,
    SLOPES,
)
from handwire_kernels.network_layout import Network

SIZE = (INPUT_WIDTH, INPUT_HEIGHT)
WORKERS = 2  # fixed, so that the result does not depend on the machine
FRAMES_A_WORKER = 2  # in one step
STEPS_A_FRAME = 38
MAX_STEPS = 690
RATE = 0.015  # as a share of each layer's typical weight
UNHINTED = 0.15  # of steps, so that the network does not lean on the forests alone
ELSEWHERE = 0.2  # the share of frames that are made up
ELSEWHERE_FRAMES, ELSEWHERE_SOURCES, ELSEWHERE_LEGS, ELSEWHERE_WIDTH = 100, 8, 12, 480


@dataclass(frozen=True)
class TrainingFrame:
    inputs: U8  # (h, w, 4): the shrunk frame, and its hint
    truth: U8  # (h, w, 4), 0 to 255: hand, left, right, and the base network's "not forearm"


def training_frame(
    base: NetworkKernel, example: Example, hint: Callable[[U8], U8]
) -> TrainingFrame:
    """Prepare an example. `hint` maps the shrunk frame to the colour forests' probability."""
    bgr, labels = example.load()
    shrunk = shrink(bgr)
    inputs = np.dstack([shrunk, hint(shrunk)])
    not_forearm = base.run(inputs[None])[0][0, ..., NOT_FOREARM]
    covers = [np.isin(labels, values) * np.uint8(255) for values in ([1, 2, UNSIDED], [1], [2])]
    truth = [cv2.resize(cover, SIZE, interpolation=cv2.INTER_AREA) for cover in covers]
    truth.append(cv2.resize((127.5 + 127.5 * np.tanh(not_forearm / 2)).astype(np.uint8), SIZE))
    return TrainingFrame(inputs, np.dstack(truth))


def frames_elsewhere(
    examples: Sequence[Example], hint: Callable[[U8], U8], seed: int, effort: float
) -> list[TrainingFrame]:
    """Return made-up frames of the same arms among other things, and with feet of the same skin.

    The forests call all of that skin. Without these frames the network learns to believe them.
    """
    materials, skins = Materials(), []
    for example in examples[:ELSEWHERE_SOURCES]:
        bgr, labels = example.load()
        if UNSIDED not in labels and (is_hand := np.isin(labels, [1, 2])).any():
            size = (ELSEWHERE_WIDTH, max(ELSEWHERE_WIDTH * len(bgr) // bgr.shape[1], 1))
            materials.add_masked(
                "kitchen",
                np.asarray(cv2.resize(bgr, size, interpolation=cv2.INTER_AREA), np.uint8),
                np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST), np.uint8),
            )
            skins.append(cv2.mean(bgr, is_hand.view(np.uint8))[:3])
    if not any(materials.limbs.values()):
        return []
    materials.add_rendered_legs(ELSEWHERE_LEGS, np.mean(skins, axis=0))
    randoms, frames = np.random.default_rng(seed).spawn(round(effort * ELSEWHERE_FRAMES)), []
    for bgr, truth in on_all_cores(partial(compose_elsewhere, materials), randoms):
        left, right, along = cv2.split(truth)
        planes = [cv2.add(left, right), left, right, (along < ALONG_STEPS) * np.uint8(255)]
        frames.append(TrainingFrame(np.dstack([bgr, hint(bgr)]), np.dstack(planes)))
    return frames


def adapt(
    network: Network,
    frames: Sequence[TrainingFrame],
    elsewhere: Sequence[TrainingFrame],
    seed: int,
    effort: float,
    progress: Progress,
) -> Network:
    """Return the network fitted to `frames`, with a few of `elsewhere` mixed in."""
    table, weights = to_stored(network)
    layers = [np.append(part.filters, part.biases) for part in network.layer_weights()]
    rates = np.concatenate([np.full_like(each, RATE * np.median(np.abs(each))) for each in layers])
    momentum, variance = np.zeros_like(weights), np.zeros_like(weights)
    workers = [_Worker(network, frames, elsewhere, [seed, index]) for index in range(WORKERS)]
    steps = round(effort * min(STEPS_A_FRAME * len(frames), MAX_STEPS))
    with ThreadPoolExecutor(WORKERS) as pool:
        for step in range(1, steps + 1):
            gradient = np.sum(list(pool.map(_Worker.gradient, workers, [weights] * WORKERS)), 0)
            schedule = min(step / 10, 1 - step / (steps + 1))
            adam_step(gradient, momentum, variance, schedule * (1 - VARIANCE_KEPT**step) ** 0.5)
            weights -= rates * gradient
            progress("adapting", step, steps)
    return from_stored(table, weights)


class _Worker:
    def __init__(
        self,
        network: Network,
        frames: Sequence[TrainingFrame],
        elsewhere: Sequence[TrainingFrame],
        seed: list[int],
    ) -> None:
        self._kernel = ForwardPass(network)
        self._deltas = np.empty_like(self._kernel.maps)
        self._frames, self._elsewhere = frames, elsewhere or frames
        self._random = np.random.default_rng(seed)

    def gradient(self, weights: F32) -> F32:
        kernel = self._kernel
        kernel.weights[:] = weights
        flipped, gradient = transposed(kernel.steps, weights), np.zeros_like(weights)
        for _ in range(FRAMES_A_WORKER):
            frames = self._elsewhere if self._random.random() < ELSEWHERE else self._frames
            inputs, truth = self._varied(frames[int(self._random.integers(len(frames)))])
            kernel.run(inputs, is_hinted=self._random.random() > UNHINTED)
            self._deltas.fill(0)
            loss_gradient(kernel.steps[-1], kernel.maps, inputs, truth, self._deltas)
            backpropagate(kernel.steps, flipped, kernel.maps, self._deltas, gradient)
        return gradient

    def _varied(self, frame: TrainingFrame) -> tuple[U8, U8]:
        """Move, relight and perhaps mirror a frame. Arms still enter at the bottom edge."""
        random = self._random
        pivot = (random.uniform(0, INPUT_WIDTH), random.uniform(0.7, 1) * INPUT_HEIGHT)
        warp = cv2.getRotationMatrix2D(pivot, random.normal(0, 5), random.uniform(0.9, 1.35))
        warp[0, 2] += random.normal(0, 8)
        is_mirrored = random.random() < 0.5
        if is_mirrored:
            warp[0] = (0, 0, INPUT_WIDTH - 1) - warp[0]
        inputs, truth = (
            np.asarray(cv2.warpAffine(image, warp, SIZE, borderMode=cv2.BORDER_REPLICATE), np.uint8)
            for image in (frame.inputs, frame.truth)
        )
        gains = np.exp(random.normal(0, 0.15) + random.normal(0, 0.03, 3))
        inputs = np.asarray(cv2.transform(inputs, np.diag([*gains, 1])), np.uint8)
        return inputs, np.ascontiguousarray(truth[..., [0, 2, 1, 3]]) if is_mirrored else truth


@jit
def loss_gradient(last: Any, maps: F32, inputs: U8, truth: U8, deltas: F32) -> None:
    """Write the cross-entropy's gradient: by pixel for "hand", and by cell for the rest."""
    colors, sums = np.empty((4, 3), np.float32), np.empty(4, np.float32)
    for y, x in np.ndindex(CELLS_DOWN, CELLS_ACROSS):
        at = last["target"] + y * last["target_row"] + x * last["channels"]
        sums[:] = 0
        for pixel, channel in np.ndindex(4, 4):
            sums[channel] += truth[2 * y + pixel // 2, 2 * x + pixel % 2, channel] / (4 * 255)
        if not sums[0] and maps[at + HAND] < -7:
            continue
        for channel in range(3):
            mean = 0.0
            for pixel in range(4):
                colors[pixel, channel] = inputs[2 * y + pixel // 2, 2 * x + pixel % 2, channel] * (
                    2 / 255
                )
                mean += colors[pixel, channel] / 4
            for pixel in range(4):
                colors[pixel, channel] -= mean
        for pixel in range(4):
            logit = maps[at + HAND]
            for channel in range(3):
                logit += maps[at + SLOPES + channel] * colors[pixel, channel]
            cover = truth[2 * y + pixel // 2, 2 * x + pixel % 2, 0] / 255
            error = (_sigmoid(logit) - cover) * (1 + 0.5 * cover) / 4
            deltas[at + HAND] += error
            for channel in range(3):
                deltas[at + SLOPES + channel] += error * colors[pixel, channel]
        deltas[at + LEFT] = 0.5 * (_sigmoid(maps[at + LEFT]) * (sums[1] + sums[2]) - sums[1])
        deltas[at + NOT_FOREARM] = 0.2 * sums[0] * (_sigmoid(maps[at + NOT_FOREARM]) - sums[3])


@jit
def _sigmoid(logit: float) -> float:
    return float(1 / (1 + np.exp(-logit)))

"""The contact network's starting weights: the first blocks of timm's MobileNetV2 for ImageNet."""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from handwire_kernels.arrays import Array
from handwire_kernels.network_layout import (
    CONVOLUTION,
    DEPTHWISE,
    LINEAR,
    RELU6,
    Layer,
    Network,
)

NAME = "timm/mobilenetv2_100.ra_in1k"
STAGES = [(1, 1), (2, 2), (3, 2), (4, 2), (3, 1)]  # blocks, and the first one's stride
MEAN, SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def starting_network() -> Network:
    """Return the blocks with batch norm folded in, and then a random map with one channel."""
    stored = load_file(hf_hub_download(NAME, "model.safetensors"))
    layers: list[Layer] = []
    weights: list[Array] = []

    def add(
        convolution: str, norm: str, stride: int = 1, is_last: bool = False, added: int = 0
    ) -> None:
        gains = stored[f"{norm}.weight"] / np.sqrt(stored[f"{norm}.running_var"] + 1e-5)
        filters = stored[f"{convolution}.weight"] * gains[:, None, None, None]
        biases = stored[f"{norm}.bias"] - gains * stored[f"{norm}.running_mean"]
        if not layers:
            filters = filters / SPREAD[:, None, None]
            biases = biases - filters.sum(axis=(2, 3)) @ MEAN
        kind, side = DEPTHWISE if filters.shape[1] == 1 else CONVOLUTION, filters.shape[2]
        layer = Layer(kind, len(layers), len(filters), side, stride, 1, *[side // 2] * 4)
        layers.append(layer._replace(added=added, activation=LINEAR if is_last else RELU6))
        weights.extend([filters.ravel(), biases])

    add("conv_stem", "bn1", 2)
    add("blocks.0.0.conv_dw", "blocks.0.0.bn1")
    add("blocks.0.0.conv_pw", "blocks.0.0.bn2", is_last=True)
    for stage, (blocks, stride) in list(enumerate(STAGES))[1:]:
        for index in range(blocks):
            block, source = f"blocks.{stage}.{index}", len(layers)
            add(f"{block}.conv_pw", f"{block}.bn1")
            add(f"{block}.conv_dw", f"{block}.bn2", 1 if index else stride)
            add(f"{block}.conv_pwl", f"{block}.bn3", is_last=True, added=source if index else 0)
    add("blocks.5.0.conv_pw", "blocks.5.0.bn1")
    channels = layers[-1].channels
    layers.append(Layer(CONVOLUTION, len(layers), 1))
    weights.append(np.random.default_rng(0).normal(0, 0.1, channels + 1))
    return Network(
        tuple(layers), np.concatenate(weights).astype(np.float32), (len(layers),)
    ).check()

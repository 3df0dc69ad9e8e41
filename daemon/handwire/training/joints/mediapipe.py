"""Reads MediaPipe's hand networks (Apache-2.0), which are our starting weights and teachers.

`modules` is the folder of that name in the wheel of MediaPipe 0.10.21, and `name` is "lite" or
"full". The heads are rearranged into what `handwire.estimators.joints` expects.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from handwire.errors import about
from handwire_kernels import network_layout as layout
from handwire_kernels.arrays import F32
from handwire_kernels.network_layout import Layer, Network

PIXELS = 224
# Of the 18 numbers of a palm: its centre and width, the wrist, and the middle finger's knuckle.
PALM_VALUES = [0, 1, 2, 4, 5, 8, 9]
NOTHING = np.zeros(0, np.float32)


@dataclass
class _Part:
    layer: Layer
    filters: F32
    biases: F32
    slopes: F32


def landmark_network(modules: Path, name: str) -> Network:
    parts, outputs = _read(modules / f"hand_landmark/hand_landmark_{name}.tflite")
    points, presence, rightness, shape = (parts[output - 1] for output in outputs)
    points.filters /= PIXELS
    points.biases /= PIXELS
    points.biases.reshape(21, 3)[:, :2] -= 0.5
    scores = _Part(
        presence.layer._replace(channels=2),
        np.concatenate([presence.filters, -rightness.filters]),
        np.concatenate([presence.biases, -rightness.biases]),
        NOTHING,
    )
    pooled = points.layer.source
    heads = (pooled + 1, pooled + 2, pooled + 3)
    return _network([*parts[:pooled], points, shape, scores], (*heads, pooled))


def palm_network(modules: Path, name: str) -> Network:
    parts, outputs = _read(modules / f"palm_detection/palm_detection_{name}.tflite")

    def interleaved(scores: F32, boxes: F32) -> F32:
        kept = boxes.reshape(len(scores), -1, *scores.shape[1:])[:, PALM_VALUES]
        return np.concatenate([scores[:, None], kept], axis=1).reshape(-1, *scores.shape[1:])

    # Each grid has a layer of scores and then one of boxes. They become one layer.
    for at in (outputs[2], outputs[0]):
        scores, boxes = parts[at - 1], parts.pop(at)
        scores.filters = interleaved(scores.filters, boxes.filters)
        scores.biases = interleaved(scores.biases, boxes.biases)
        scores.layer = scores.layer._replace(channels=len(scores.biases))
        for part in parts[at:]:
            source, added = part.layer.source, part.layer.added
            part.layer = part.layer._replace(
                source=source - (source > at), added=added - (added > at)
            )
    return _network(parts, (len(parts), outputs[0]))


def _network(parts: list[_Part], outputs: tuple[int, ...]) -> Network:
    arrays = [each.ravel() for part in parts for each in (part.filters, part.biases, part.slopes)]
    return Network(tuple(part.layer for part in parts), np.concatenate(arrays), outputs).check()


def _read(path: Path) -> tuple[list[_Part], list[int]]:
    """Return the layers of a .tflite file, and the maps that are its heads."""
    with about(path):
        model = tflite.Model.GetRootAs(path.read_bytes())
    graph = model.Subgraphs(0)
    constants: dict[int, F32] = {}
    maps = {graph.Inputs(0): 0}  # of each tensor
    parts: list[_Part] = []
    grids = []
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        name = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs, output = operator.InputsAsNumpy().tolist(), operator.Outputs(0)
        shape = graph.Tensors(output).ShapeAsNumpy()
        if name == "DEQUANTIZE":
            data = model.Buffers(graph.Tensors(inputs[0]).Buffer()).DataAsNumpy()
            constants[output] = data.view(np.float16).reshape(shape).astype(np.float32)
            continue
        at, channels = maps[inputs[0]], int(shape[-1])
        if name == "PRELU":
            parts[at - 1].layer = parts[at - 1].layer._replace(activation=layout.PRELU)
            parts[at - 1].slopes = constants[inputs[1]]
        elif name == "RESHAPE":
            grids.append(at)
        elif name == "ADD":
            at = _add(parts, at, maps[inputs[1]])
        elif name not in ("PAD", "LOGISTIC", "CONCATENATION"):
            arrays = [constants[index] for index in inputs if index in constants]
            parts.append(_part(name, operator, Layer(0, at, channels), *arrays))
            at = len(parts)
        maps[output] = at
    return parts, grids or [maps[output] for output in graph.OutputsAsNumpy()]


def _add(parts: list[_Part], first: int, second: int) -> int:
    """Fold a sum into the later of its two layers, or else give it a layer that only adds."""
    earlier, later = sorted((first, second))
    layer = parts[later - 1].layer
    channels = parts[earlier - 1].layer.channels
    if layer.activation == layout.LINEAR and channels <= layer.channels:
        parts[later - 1].layer = layer._replace(added=earlier)
        return later
    if channels > layer.channels:
        earlier, later = later, earlier
    copy = Layer(layout.MAX_POOL, later, max(channels, layer.channels), added=earlier)
    parts.append(_Part(copy, NOTHING, NOTHING, NOTHING))
    return len(parts)


def _part(
    name: str, operator: Any, layer: Layer, filters: F32 = NOTHING, biases: F32 = NOTHING
) -> _Part:
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        is_dense = name == "CONV_2D"
        options = tflite.Conv2DOptions() if is_dense else tflite.DepthwiseConv2DOptions()
        options.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
        filters = filters.transpose((0, 3, 1, 2) if is_dense else (3, 0, 1, 2))
        side, stride = filters.shape[2], options.StrideW()
        before, after = (side - stride) // 2, (side - stride + 1) // 2  # "same", for even sides
        is_clipped = options.FusedActivationFunction() == tflite.ActivationFunctionType.RELU6
        layer = layer._replace(
            kind=layout.CONVOLUTION if is_dense else layout.DEPTHWISE,
            side=side,
            stride=stride,
            pad_top=before,
            pad_left=before,
            pad_bottom=after,
            pad_right=after,
            activation=layout.RELU6 if is_clipped else layout.LINEAR,
        )
    elif name == "MAX_POOL_2D":
        layer = layer._replace(kind=layout.MAX_POOL, side=2, stride=2)
    elif name != "FULLY_CONNECTED":
        kinds = {"MEAN": layout.GLOBAL_MEAN, "RESIZE_BILINEAR": layout.ENLARGE}
        layer = layer._replace(kind=kinds[name])
    return _Part(layer, filters, biases, NOTHING)

"""Writes a network as an ONNX model in memory.

The `onnx` package would do this too, but importing it takes ten times as long as ONNX Runtime.
The numbers are those of the fields in its `onnx.proto`.
"""

import numpy as np

from handwire_kernels import network_layout as layout
from handwire_kernels.arrays import Array
from handwire_kernels.network_layout import Layer, LayerWeights, Network

INPUT = "map0"  # float (1, channels, height, width); the outputs have their channels last
IR_VERSION, OPSET = 8, 17
FLOAT, INT64 = 1, 7


def onnx_model(network: Network, height: int, width: int) -> bytes:
    """Return the model for one image of one size: with every shape known, more operations merge."""
    shapes = network.map_shapes(height, width)
    graph, maps = _Graph(), [INPUT]
    for layer, weights in zip(network.layers, network.layer_weights(), strict=True):
        value = graph.compute(layer, weights, maps[layer.source])
        if layer.added:
            added = graph.enlarge(maps[layer.added]) if layer.enlarges_added else maps[layer.added]
            if missing := layer.channels - network.channels_of(layer.added):
                added = graph.node("Pad", added, np.array([0, 0, 0, 0, 0, missing, 0, 0], np.int64))
            value = graph.node("Add", value, added)
        maps.append(graph.activate(layer, weights, value))
    outputs = [graph.node("Transpose", maps[each], perm=(0, 2, 3, 1)) for each in network.outputs]
    body = b"".join(graph.parts) + _field(2, "network")
    body += _field(11, _tensor(INPUT, (network.input_channels, height, width)))
    body += _field(12, *map(_tensor, outputs, (shapes[each] for each in network.outputs)))
    return _field(1, IR_VERSION) + _field(8, _field(2, OPSET)) + _field(7, body)


class _Graph:
    """Collects nodes and constants. Each method returns the name of the value that it makes."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def compute(self, layer: Layer, weights: LayerWeights, source: str) -> str:
        if layer.kind == layout.GLOBAL_MEAN:
            return self.node("GlobalAveragePool", source)
        if layer.kind == layout.ENLARGE:
            return self.enlarge(source)
        window = {"kernel_shape": (layer.side,) * 2, "strides": (layer.stride,) * 2}
        if layer.kind == layout.MAX_POOL:
            is_copy = layer.side == layer.stride == 1
            return source if is_copy else self.node("MaxPool", source, pads=layer.padding, **window)
        return self.node(
            "Conv",
            *(source, weights.filters, weights.biases),
            pads=layer.padding,
            dilations=(layer.dilation,) * 2,
            group=layer.channels if layer.kind == layout.DEPTHWISE else 1,
            **window,
        )

    def enlarge(self, source: str) -> str:
        return self.node("Resize", source, "", np.array([1, 1, 2, 2], np.float32), mode="linear")

    def activate(self, layer: Layer, weights: LayerWeights, value: str) -> str:
        if layer.activation == layout.RELU6:
            return self.node("Clip", value, np.array(0, np.float32), np.array(6, np.float32))
        if layer.activation == layout.PRELU:
            # As two depthwise convolutions. ONNX Runtime's own PRelu would take each map out of its
            # fast layout and back, which makes a palm detector half as slow again.
            slopes, group = weights.slopes.reshape(-1, 1, 1, 1), layer.channels
            above = self.node("Conv", self.node("Relu", value), 1 - slopes, group=group)
            return self.node("Add", above, self.node("Conv", value, slopes, group=group))
        return self.node("Relu", value) if layer.activation == layout.RELU else value

    def node(
        self, operator: str, *inputs: str | Array, **options: int | str | tuple[int, ...]
    ) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"value{len(self.parts)}"
        attributes = _field(5, *(_attribute(*option) for option in options.items()))
        node = _field(1, *names) + _field(2, output) + _field(4, operator) + attributes
        self.parts.append(_field(1, node))
        return output

    def _constant(self, array: Array) -> str:
        name, kind = f"value{len(self.parts)}", INT64 if array.dtype == np.int64 else FLOAT
        data = array.astype("<i8" if kind == INT64 else "<f4").tobytes()
        tensor = _field(1, *array.shape) + _field(2, kind) + _field(8, name) + _field(9, data)
        self.parts.append(_field(5, tensor))
        return name


def _attribute(name: str, value: int | str | tuple[int, ...]) -> bytes:
    if isinstance(value, tuple):
        return _field(1, name) + _field(20, 7) + _field(8, *value)
    kind, number = (3, 4) if isinstance(value, str) else (2, 3)
    return _field(1, name) + _field(20, kind) + _field(number, value)


def _tensor(name: str, shape: tuple[int, ...]) -> bytes:
    """Declare an input or output: floats of this shape, as a batch of one."""
    sides = _field(1, *(_field(1, side) for side in (1, *shape)))
    return _field(1, name) + _field(2, _field(1, _field(1, FLOAT) + _field(2, sides)))


def _field(number: int, *values: int | str | bytes) -> bytes:
    """Encode one protocol-buffer field, repeated for each value."""
    parts = []
    for value in values:
        if isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
        else:
            parts += [_varint(number << 3), _varint(value)]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)

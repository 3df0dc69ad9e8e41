"""Records a fixed series of launches and copies as a CUDA graph, which one call then starts."""

from collections.abc import Callable, Hashable, Sequence

from handwire_kernels.cuda.device import Buffer, Device, Stream

KEPT_GRAPHS = 8


class Graphs:
    """The graphs of one stream, whose work touches only these buffers and constants."""

    def __init__(self, device: Device, stream: Stream, buffers: Sequence[Buffer]) -> None:
        self._device, self._stream, self._buffers = device, stream, buffers
        self._graphs: dict[Hashable, int] = {}  # the most recently used comes last

    def launch(self, shape: Hashable, enqueue: Callable[[], object]) -> None:
        """Start the work that `enqueue` puts on the stream, calling it only for a new `shape`.

        `enqueue` must not grow a buffer, and `shape` must hold all else that its work depends on.
        """
        # A graph holds addresses, and a buffer moves whenever it grows.
        key = (shape, *(buffer.length for buffer in self._buffers))
        self._graphs[key] = self._graphs.pop(key, 0) or self._stream.record(enqueue)
        self._stream.replay(self._graphs[key])
        if len(self._graphs) > KEPT_GRAPHS:
            self._device.free_graph(self._graphs.pop(next(iter(self._graphs))))

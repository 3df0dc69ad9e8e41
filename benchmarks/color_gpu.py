"""Our CUDA kernel beside the paper's two, on one card."""

import cv2
import numpy as np

from common import HD, kitchen_pool, kitchen_video, table, times_ms
from handwire.color.illumination import decaying_weights, hsv_histogram, nearest
from handwire.color.tables import tabulate
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.cuda import CudaBackend
from handwire_kernels.cuda.color_walk import ForestKernel, TreeKernel

K, POOL, REPEATS = 5, 20, 20
PIXELS = HD[0] * HD[1]


def main():
    model, _ = kitchen_pool(POOL)
    cv2.setNumThreads(1)
    tables, weights = tabulate(model.forests), decaying_weights(K, 0.9)
    jobs = [(bgr, nearest(model.histograms, hsv_histogram(bgr), K)) for bgr in kitchen_video(10)]
    backend = CudaBackend()
    driver = backend.device.driver
    fast, cpu = backend.color_kernel(tables), CpuBackend().color_kernel(tables)
    forest = ForestKernel(backend.device, model.forests, tables.lab_of_bgr)
    tree = TreeKernel(backend.device, model.forests, tables.lab_of_bgr)

    def on_card_ms(kernel, stream, launch):
        times = []
        for bgr, chosen in jobs[::5]:
            kernel.fuse(bgr, chosen, weights)
            start, end = driver.Event(), driver.Event()
            start.record(stream)
            for _ in range(REPEATS):
                launch(chosen)
            end.record(stream)
            end.synchronize()
            times.append(end.time_since(start) / REPEATS)
        return np.mean(times)

    def row(name, kernel, on_card="", step=1):
        for job in jobs[::40]:
            assert np.array_equal(kernel.fuse(*job, weights), cpu.fuse(*job, weights))
        return name, on_card, times_ms(lambda job: kernel.fuse(*job, weights), jobs[::step]).mean()

    stream = fast.streams[0]
    fast_ms = on_card_ms(fast, stream, lambda _: fast.launch(stream, 0, PIXELS, K))
    forest_ms = on_card_ms(
        forest, forest.stream, lambda chosen: forest.launch(PIXELS, chosen, weights)
    )
    pinned = driver.pagelocked_empty_like(jobs[0][0])
    rows = [
        row("handwire, CUDA", fast, fast_ms),
        row("GPU-RF", forest, forest_ms),
        row("GPU-DT", tree, step=10),
        row("handwire, CPU", cpu),
        (
            "a copy to pinned memory, for scale",
            "",
            times_ms(lambda job: np.copyto(pinned, job[0]), jobs).mean(),
        ),
    ]
    print(backend.hardware)
    table(["Kernel", "Ms, frame on the card", "Ms, host memory to host memory"], rows)
    backend.close()


if __name__ == "__main__":
    main()

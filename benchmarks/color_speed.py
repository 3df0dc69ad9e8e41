"""The fused probability map on one CPU thread, beside other engines for the same forests."""

import itertools
import tempfile
import time
from importlib.util import find_spec
from types import SimpleNamespace

import cv2
import numpy as np
import tl2cgen
import treelite

from common import kitchen_pool, kitchen_video, table, times_ms
from handwire.estimators.forests.illumination import decaying_weights, hsv_histogram, nearest
from handwire.estimators.forests.segmenter import Segmenter
from handwire.estimators.forests.tables import tabulate
from handwire.support.parallel import on_all_cores
from handwire_kernels.cpu import CpuBackend

K, POOL, ROUNDS = 5, 20, 5


def compile_with_tl2cgen(regressor):
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/forest.so"
        tl2cgen.export_lib(treelite.sklearn.import_model(regressor), "gcc", library)
        return tl2cgen.Predictor(library, nthread=1)


def load_in_onnx_runtime(regressor):
    import onnxruntime  # after handwire_kernels, which turns its telemetry off
    import skl2onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = skl2onnx.to_onnx(regressor, np.zeros((1, 3), np.float32)).SerializeToString()
    session = onnxruntime.InferenceSession(graph, options)
    return SimpleNamespace(predict=lambda lab: session.run(None, {"X": lab})[0])


def load_in_nvforest(regressor):
    import nvforest

    forest = nvforest.load_from_sklearn(regressor, device="gpu", precision="single")
    return SimpleNamespace(predict=lambda lab: forest.predict(lab).get())


def main():
    model, regressors = kitchen_pool(POOL)
    compiled = list(on_all_cores(compile_with_tl2cgen, regressors))
    cv2.setNumThreads(1)
    video = list(kitchen_video())

    def choose(bgr):
        return nearest(model.histograms, hsv_histogram(bgr), K)

    def fuse_with(predictors, wrap):
        def fuse(bgr):
            lab = wrap(cv2.cvtColor(bgr, cv2.COLOR_BGR2Lab).reshape(-1, 3))
            maps = [predictors[index].predict(lab).ravel() for index in choose(bgr)]
            return np.average(maps, axis=0, weights=0.9 ** np.arange(K))

        return fuse

    segmenter = Segmenter(model, CpuBackend())
    kernel, weights = CpuBackend().color_kernel(tabulate(model.forests)), decaying_weights(K, 0.9)
    turns = itertools.cycle([1, -1])
    sklearn = fuse_with(regressors, np.float32)
    onnx = fuse_with(list(map(load_in_onnx_runtime, regressors)), np.float32)
    engines = {  # the slow ones take every 100th frame, different ones each round
        "handwire": (segmenter.probability, 1),
        "handwire, other forests forced on every frame": (
            lambda bgr: kernel.fuse(bgr, choose(bgr)[:: next(turns)], weights),
            1,
        ),
        "TL2cgen": (fuse_with(compiled, lambda lab: tl2cgen.DMatrix(lab.astype(float))), 100),
        "ONNX Runtime": (onnx, 100),
        "scikit-learn": (sklearn, 100),
        "reading the frame, for scale": (np.max, 1),
    }
    if find_spec("nvforest"):
        on_gpu = fuse_with(list(map(load_in_nvforest, regressors)), np.float32)
        engines["nvForest, on the GPU, host memory to host memory"] = (on_gpu, 10)
    times = {name: [] for name in engines}
    for turn, (name, (engine, step)) in itertools.product(range(ROUNDS), engines.items()):
        times[name].extend(times_ms(engine, video[turn * step // ROUNDS :: step], time.thread_time))

    ours = np.mean(times["handwire"])
    rows = [(name, np.mean(ms), np.mean(ms) / ours) for name, ms in times.items()]
    table(["Engine", "Mean CPU ms a frame", "Times handwire's"], rows)
    choices = np.array([choose(bgr) for bgr in video])
    error = max(
        np.abs(segmenter.probability(bgr).ravel() - 255 * sklearn(bgr)).max() for bgr in video[::60]
    )
    changed = (choices[1:] != choices[:-1]).any(axis=1).mean()
    print(f"\nThe forests changed on {changed:.0%} of {len(video)} frames.")
    print(f"Largest difference from scikit-learn: {error:.3f}/255.")


if __name__ == "__main__":
    main()

"""One suite for every colour kernel, with scikit-learn as the reference."""

import cv2
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from handwire.estimators.backends import open_backend
from handwire.estimators.forests import trees as forests
from handwire.estimators.forests.illumination import decaying_weights
from handwire.estimators.forests.tables import lab_of_bgr, tabulate
from handwire_kernels.color_layout import NODE, WEIGHT_SUM
from handwire_kernels.cpu import color as cpu_color
from handwire_kernels.cuda.color_walk import ForestKernel, TreeKernel

HUGE = 3  # too large for any card's shared memory, even a tree at a time
ONE_LEAF = 4


def lab_rows(bgr):
    return cv2.cvtColor(np.ascontiguousarray(bgr), cv2.COLOR_BGR2Lab).reshape(-1, 3)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


@pytest.fixture(scope="module")
def regressors():
    random = np.random.default_rng(0)

    def fit(trees, depth, samples, spread=1.0):
        lab = lab_rows(noise(1, samples, samples))
        forest = RandomForestRegressor(trees, max_depth=depth, random_state=0)
        return forest.fit(lab, random.random(samples) * spread)

    return [fit(10, 10, 900), fit(7, 4, 500), fit(1, 9, 700), fit(2, None, 30_000), fit(3, 2, 9, 0)]


@pytest.fixture(scope="module")
def pool(regressors):
    pool = forests.join([forests.from_sklearn(regressor) for regressor in regressors])
    forests.check(pool)
    return pool


@pytest.fixture(scope="module")
def tables(pool):
    return tabulate(pool)


@pytest.fixture(
    params=[
        "cpu",
        *(pytest.param(name, marks=pytest.mark.cuda) for name in ("cuda", "GPU-DT", "GPU-RF")),
    ]
)
def kernel(request, pool, tables):
    backend, _ = open_backend("cpu" if request.param == "cpu" else "cuda")
    if baseline := {"GPU-DT": TreeKernel, "GPU-RF": ForestKernel}.get(request.param):
        yield baseline(backend.device, pool, lab_of_bgr())
    else:
        yield backend.color_kernel(tables)
    backend.close()


def assert_right(kernel, regressors, tables, bgr, chosen, decay=0.9):
    chosen, weights = np.array(chosen, np.int32), decaying_weights(len(chosen), decay)
    found = kernel.fuse(bgr, chosen, weights)
    predictions = [regressors[index].predict(lab_rows(bgr)) for index in chosen]
    expected = np.average(predictions, axis=0, weights=decay ** np.arange(len(chosen)))
    assert found.shape == bgr.shape[:2]
    assert np.abs(found.ravel() - 255 * expected).max() < 0.52
    assert np.array_equal(found, cpu_color.TableKernel(tables).fuse(bgr, chosen, weights))


def test_matches_scikit_learn_as_sizes_and_forests_change(kernel, regressors, tables):
    for size, chosen, decay in [
        ((1, 1), [0], 0.9),
        ((37, 53), [2, 0, 1], 0.9),
        ((37, 53), [0, 2, 1], 0.9),
        ((37, 53), [0, 2, 1], 0.3),
        ((3, 5), [ONE_LEAF, 1], 1.0),
        ((64, 128), [1, ONE_LEAF, 0, 2], 0.9),
    ]:
        assert_right(kernel, regressors, tables, noise(*size), chosen, decay)


def test_forest_too_large_for_shared_memory(kernel, regressors, tables):
    nodes = min(tree.tree_.node_count for tree in regressors[HUGE].estimators_)
    assert nodes * NODE.itemsize > 228 << 10
    assert_right(kernel, regressors, tables, noise(40, 50), [HUGE, 0])


def test_frame_of_several_strips(kernel, regressors, tables):
    assert_right(kernel, regressors, tables, noise(601, 1003), [2, 1])


def test_strided_unaligned_and_read_only_frames(kernel, regressors, tables):
    frame = noise(40, 61)
    frozen = frame.copy()
    frozen.flags.writeable = False
    for bgr in (frame[::2, ::-1], frame[1:], frozen):
        assert_right(kernel, regressors, tables, bgr, [0, 1])


def test_an_answer_equal_to_the_unfused_marker_is_kept(regressors, tables):
    bgr, chosen = noise(200, 200), np.array([0], np.int32)
    kernel = cpu_color.TableKernel(tables)
    assert cpu_color.UNFUSED in kernel.fuse(bgr, chosen, decaying_weights(1, 1))
    assert_right(kernel, regressors, tables, bgr, chosen)


@pytest.mark.parametrize(("count", "decay"), [(1, 0.9), (5, 0.9), (20, 0.9), (1000, 1), (50, 1e-9)])
def test_weights_follow_equation_4(count, decay):
    weights = decaying_weights(count, decay)
    exact = decay ** np.arange(1.0, count + 1)
    assert weights.sum() == WEIGHT_SUM
    assert np.abs(weights - exact / exact.sum() * WEIGHT_SUM).max() <= 1

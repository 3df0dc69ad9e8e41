import numpy as np
import pytest

from handwire.synthetic.scene import GeneratedExample
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.mask_layout import ANSWERS, SLOPES

torch = pytest.importorskip("torch", reason="needs the `train` extra")


def test_training_runs_and_the_kernel_agrees_with_pytorch():
    from handwire.training.masks import base_network as training
    from handwire.training.masks import materials

    stock = materials.gather(
        [[GeneratedExample(0.0), GeneratedExample(1.0)]], materials.rendered_arms(2)
    )
    first, later = (training.train_context(stock, steps, batch=2) for steps in (1, 3))
    assert not np.array_equal(first.weights, later.weights)

    modules = training.build()
    inputs = np.random.default_rng(0).integers(0, 256, (144, 256, 4), np.uint8)
    tensor = torch.from_numpy(inputs).permute(2, 0, 1)[None] / 127.5 - 1
    training.forward(modules, tensor)  # moves the normalisation's statistics
    expected = (
        training.forward(modules.eval(), tensor)[0, :ANSWERS].permute(1, 2, 0).detach().numpy()
    )
    expected[..., SLOPES : SLOPES + 3] *= training.SLOPE_GAIN
    [[cells]] = CpuBackend().network(training.folded(modules)).run(inputs[None])
    assert np.abs(cells[..., :ANSWERS] - expected).max() < 1e-3

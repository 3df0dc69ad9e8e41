import numpy as np
import pytest

from handwire.color import network_check
from handwire.synthetic.scene import GeneratedExample
from handwire_kernels.context_layout import ANSWERS, SLOPES
from handwire_kernels.cpu.context import NetworkKernel

torch = pytest.importorskip("torch", reason="needs the `train` extra")


def test_training_runs_and_the_kernel_agrees_with_pytorch():
    from handwire.color.context import materials, training

    stock = materials.gather(
        [[GeneratedExample(0.0), GeneratedExample(1.0)]], materials.rendered_arms(2)
    )
    network_check.check(training.train_context(stock, steps=3, batch=2))

    modules = training.build()
    inputs = np.random.default_rng(0).integers(0, 256, (144, 256, 4), np.uint8)
    tensor = torch.from_numpy(inputs).permute(2, 0, 1)[None] / 127.5 - 1
    training.forward(modules, tensor)  # moves the normalisation's statistics
    expected = (
        training.forward(modules.eval(), tensor)[0, :ANSWERS].permute(1, 2, 0).detach().numpy()
    )
    expected[..., SLOPES : SLOPES + 3] *= training.SLOPE_GAIN
    kernel = NetworkKernel(training.folded(modules))
    kernel.load(inputs[..., :3])
    cells = kernel.segment(inputs[..., 3].copy()).cells
    assert np.abs(cells - expected).max() < 1e-3

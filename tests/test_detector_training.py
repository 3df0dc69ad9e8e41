import numpy as np

from handwire.estimators.depth.detection import seed_views
from handwire.models.store import load_model, save_model
from handwire.support.parallel import no_progress
from handwire.synthetic.scene import CAMERA
from handwire.training.depth.detector import train_detector
from handwire.training.depth.pose import PoseTraining, train_on_generated
from handwire.training.depth.sip import SipTraining
from handwire_kernels.cpu.depth import DepthKernels


def test_the_shipped_recipe_in_miniature(scene, tmp_path):
    detector = train_detector(rooms=400, steps=100, seed=0, progress=no_progress)
    kernel, frames = DepthKernels(), scene.render(0.0)[1][None]
    kernel.load(frames, CAMERA)
    seeds = seed_views(kernel, frames, CAMERA)
    centres = scene.hands(0.0)[0].mean(axis=1)
    gaps = np.linalg.norm(seeds["centre"][:, None] - centres, axis=2).min(axis=1)
    logits = kernel.inspect(seeds, detector.scout)[:, 0]
    assert logits[gaps < 75].mean() > logits[gaps > 150].mean() + 1

    model = train_on_generated(detector, 300, PoseTraining(SipTraining(trees=2), steps=5))
    save_model(model, tmp_path / "model")
    assert load_model(tmp_path / "model").arrays.forest.joints == 21

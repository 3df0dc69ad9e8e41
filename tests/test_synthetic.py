import numpy as np
import pytest

from handwire.synthetic.gestures import random_angles
from handwire.synthetic.hand import Shape, articulate
from handwire.synthetic.render import FAR_MM, draw_capsules


def test_bones_keep_their_lengths_in_any_pose():
    random = np.random.default_rng(0)
    shape = Shape.varied(random.uniform(0.6, 1.4, 200), random)
    angles = random_angles(shape, random)
    digits = articulate(shape, angles)[:, 1:].reshape(-1, 5, 4, 3)
    assert np.linalg.norm(np.diff(digits, axis=2), axis=3) == pytest.approx(shape.bones_mm)


@pytest.mark.parametrize("end", [(90, 60, 520, 8), (-40, 10, 300, 30), (-58, 14, 450, 12)])
def test_a_capsule_is_the_sweep_of_its_spheres(end):
    capsule = np.array([(-50, 12, 380, 20), end], float)
    depth_mm = np.full((90, 120), FAR_MM, np.float32)
    draw_capsules(
        capsule[None], 1, (150.0, 150.0, 60.0, 45.0), depth_mm, np.zeros((90, 120), np.uint8)
    )

    rows, columns = np.indices(depth_mm.shape)
    rays = np.dstack([(columns - 60) / 150, (rows - 45) / 150, np.ones(depth_mm.shape)])
    spheres = np.linspace(*capsule, 400)
    along, squared = rays @ spheres[:, :3].T, np.square(rays).sum(axis=2, keepdims=True)
    chords = along**2 - squared * (np.square(spheres[:, :3]).sum(axis=1) - spheres[:, 3] ** 2)
    expected = np.where(chords >= 0, (along - np.sqrt(np.abs(chords))) / squared, FAR_MM).min(
        axis=2
    )
    assert (expected < FAR_MM).sum() > 100
    assert np.abs(depth_mm - expected).max() < 0.1

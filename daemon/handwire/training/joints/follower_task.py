"""The follower's layers and its lessons.

Only the change in its answers is used, so it sees each hand twice, bent and lit differently. It
loses more for erring differently in the two than for erring alike.
"""

from dataclasses import replace

import torch
from torch.nn import functional

from handwire.estimators.joints.model import FOLLOWER_PIXELS, JointModel
from handwire.training.joints.landmark_task import landmark_loss
from handwire.training.networks.forward import Tensor
from handwire.training.networks.lessons import Teach
from handwire.training.networks.students import Layers, Run, teacher
from handwire.training.networks.untrained import untrained
from handwire_kernels.network_layout import CONVOLUTION, DEPTHWISE, Layer, Network

LABEL_SHARE = 0.4  # of each target; the rest is the teacher's
SHIFT, GROWTH, TURN = 0.015, 0.04, 0.08  # spreads, in crop sizes, shares and radians
BEND, BEND_KNOTS = 0.013, 7
STEADINESS = 1.0


def untrained_follower() -> Network:
    layers = Layers()
    layers.add(16, 3, 2)
    layers.add(32, 3, 2)
    layers.add(32, 3, added=2)
    layers.add(48, 3, 2)
    for _ in range(3):
        layers.add_block(48, 144)
    layers.add_block(80, 192, stride=2)
    for _ in range(4):
        layers.add_block(80, 320)
    layers.add(384)
    layers.append(Layer(DEPTHWISE, len(layers), 384, side=FOLLOWER_PIXELS // 16))
    layers.add(256)
    last = len(layers)
    layers += [Layer(CONVOLUTION, last, channels) for channels in (63, 63, 2)]
    network = replace(untrained(layers), outputs=(last + 1, last + 2, last + 3))
    for head in network.layer_weights()[last:]:
        head.filters[:] *= 0.02
    return network


def follower_teaching(model: JointModel, device: str) -> Teach:
    best = teacher(model.best, device)

    def teach(bgr: Tensor, points: Tensor, shapes_m: Tensor, facts: Tensor) -> list[Tensor]:
        rgb = bgr.flip(3)
        their_points, their_shapes, scores, _ = (each.flatten(1) for each in best(rgb))
        presence, leftness = scores.sigmoid().T
        # A teacher that doubts the hand has less say in where it is.
        share = ((1 - LABEL_SHARE) * presence)[:, None, None]
        is_hand, is_left, trust, per_extent = facts.T
        blended = is_hand * (0.3 + 0.7 * presence), is_left.lerp(leftness, 0.5), trust, per_extent
        return [
            rgb,
            points.lerp(their_points.view(-1, 21, 3), share),
            shapes_m.lerp(their_shapes.view(-1, 21, 3), share),
            torch.stack(blended, 1),
        ]

    return teach


def follower_loss(run: Run, rgb: Tensor, points: Tensor, shapes_m: Tensor, facts: Tensor) -> Tensor:
    points, shapes_m, facts = (torch.cat([each, each]) for each in (points, shapes_m, facts))
    pictures, points, shapes_m = _bent(rgb, points, shapes_m)
    outputs = run(pictures)
    # Each view is also asked to repeat the other's mistakes.
    same_points, same_shapes_m = (
        label + (output.view(-1, 21, 3) - label).roll(len(rgb), 0)
        for output, label in zip(outputs, (points, shapes_m), strict=False)
    )
    alone = landmark_loss(outputs, points, shapes_m, facts)
    return alone + STEADINESS * landmark_loss(outputs, same_points, same_shapes_m, facts)


def _bent(rgb: Tensor, points: Tensor, shapes_m: Tensor) -> list[Tensor]:
    """Return two views of each picture at the follower's size, with their points and shapes."""
    count, device = 2 * len(rgb), rgb.device
    noise = torch.randn(7, count, 1, device=device)
    size, turn = torch.exp(GROWTH * noise[0]), TURN * noise[1]
    shift, cos, sin = SHIFT * torch.stack([noise[2], noise[3]], 2), turn.cos(), turn.sin()

    def turned(xy: Tensor, sign: int) -> Tensor:
        x, y = xy[..., 0], xy[..., 1]
        return torch.stack([cos * x - sign * sin * y, sign * sin * x + cos * y], 2)

    knots = BEND * torch.randn(count, 2, BEND_KNOTS, BEND_KNOTS, device=device)
    bend = functional.interpolate(knots, FOLLOWER_PIXELS, mode="bilinear")
    steps = (torch.arange(FOLLOWER_PIXELS, device=device) + 0.5) / FOLLOWER_PIXELS - 0.5
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2).view(1, -1, 2)
    sources = size[..., None] * turned(grid + bend.flatten(2).mT, 1) + shift
    pictures = [
        _sampled(rgb.permute(0, 3, 1, 2).float(), half.view(len(rgb), FOLLOWER_PIXELS, -1, 2))
        for half in sources.chunk(2)
    ]
    gains = torch.exp(0.04 * noise[4:].permute(1, 2, 0))[:, None]
    lit = (torch.cat(pictures).permute(0, 2, 3, 1) * gains).contiguous()
    lit = (lit + 1.5 * torch.randn_like(lit)).clamp(0, 255)

    straight = turned(points[..., :2] - shift, -1) / size[..., None]
    moved = straight
    for _ in range(2):  # the bend is known at the point's new place
        moved = straight - _sampled(bend, moved.nan_to_num()[:, None])[:, :, 0].mT
    return [
        lit,
        torch.cat([moved, points[..., 2:] / size[..., None]], 2),
        torch.cat([turned(shapes_m, -1), shapes_m[..., 2:]], 2),
    ]


def _sampled(maps: Tensor, places: Tensor) -> Tensor:
    """Read maps at places that run from -0.5 to 0.5."""
    return functional.grid_sample(maps, 2 * places, padding_mode="border", align_corners=False)

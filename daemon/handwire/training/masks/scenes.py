"""Composes batches of training scenes from a few labelled frames, on the training device.

Scenes come in pairs that show one wearer in one place at two moments. Each is the other's
calibration frame, so the network learns how far to trust a hint made as a user's would be.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from handwire.training.masks.materials import ALONG_STEPS, Materials
from handwire_kernels.mask_layout import INPUT_CHANNELS, INPUT_HEIGHT, INPUT_WIDTH

SIZE = (INPUT_HEIGHT, INPUT_WIDTH)
ASPECT = INPUT_WIDTH / INPUT_HEIGHT
HINTED = 0.45
CLOSE_UPS = 0.38  # of pasted scenes: a narrow lens, with large hands cut off by the edge
WHOLE_FRAMES = 0.25  # of scenes; in the rest, arms are pasted on a background
WOOD_BGR = (0.3, 0.45, 0.65)

Skin = Callable[[Tensor, Tensor], Tensor]  # recolours an arm, given how far along it each pixel is
Placement = tuple[Tensor, Tensor, Tensor, Tensor]  # a pivot and its target (x + iy), zoom, angle
Placer = Callable[[Tensor, Tensor, Tensor], Placement]  # from an arm's root, centre and hand length


def mirrored(scenes: Tensor) -> Tensor:
    inputs, left, right, along = scenes.flip(3).split([INPUT_CHANNELS, 1, 1, 1], dim=1)
    return torch.cat([inputs, right, left, along], dim=1)


class Composer:
    def __init__(self, materials: Materials, count: int, device: str) -> None:
        self._count, self._device = count, device
        self._real_arms = materials.real_arms
        self._frames, self._backgrounds, self._arms = (
            torch.from_numpy(images).to(device).permute(0, 3, 1, 2)
            for images in (materials.frames, materials.backgrounds, materials.arms)
        )
        self._frame_kin, self._arm_kin, self._marks = (
            torch.from_numpy(table).to(device)
            for table in (materials.frame_kin, materials.arm_kin, materials.arm_marks)
        )
        self._y = torch.linspace(-1, 1, INPUT_HEIGHT, device=device).view(1, 1, -1, 1)
        self._x = torch.linspace(-ASPECT, ASPECT, INPUT_WIDTH, device=device).view(1, 1, 1, -1)
        self._wood = torch.tensor(WOOD_BGR, device=device).view(1, 3, 1, 1)

    def compose(self) -> Tensor:
        """(n, 7, height, width): the network's inputs, then the truth.

        That is the left and right cover, and the hand lengths along the arm (1 at the wrist).
        """
        is_hinted, is_whole = self._chance(HINTED), self._chance(WHOLE_FRAMES)
        has_gloves = is_hinted * self._chance(0.15)
        tone = self._normal(0.3).exp() * self._normal(0.06, 3).exp()
        glove, glove_end = self._uniform(0.05, 1, 3), self._uniform(1, 1.3) + 9 * self._chance(0.3)

        def skin(bgr: Tensor, along: Tensor) -> Tensor:
            gloved = glove * (0.25 + 1.8 * bgr.mean(1, keepdim=True))
            return torch.lerp(bgr * tone, gloved, has_gloves * (along < glove_end))

        pasted, whole = self._pasted(skin), self._whole_frame(skin)
        bgr, left, right, along = torch.lerp(pasted, whole, is_whole).split([3, 1, 1, 1], dim=1)
        bgr = self._photographed(bgr)
        hint = self._hint(bgr, left + right) * is_hinted
        return torch.cat([2 * bgr - 1, hint, left, right, along], dim=1)

    # Random numbers. The two scenes of a pair share them, unless `apart`.

    def _uniform(self, low: float, high: float, channels: int = 1, apart: bool = False) -> Tensor:
        values = torch.rand(self._count // (1 if apart else 2), channels, 1, 1, device=self._device)
        return low + (high - low) * (values if apart else values.repeat(2, 1, 1, 1))

    def _normal(self, spread: float, channels: int = 1, apart: bool = False) -> Tensor:
        return spread * math.sqrt(2) * self._uniform(-0.995, 0.995, channels, apart).erfinv()

    def _chance(self, probability: float, apart: bool = False) -> Tensor:
        return (self._uniform(0, 1, apart=apart) < probability).float()

    def _noise(self, rows: int, columns: int, channels: int = 1) -> Tensor:
        coarse = torch.randn(self._count // 2, channels, rows, columns, device=self._device)
        return functional.interpolate(coarse, SIZE, mode="bilinear").repeat(2, 1, 1, 1)

    def _related(self, start: Tensor | int, stop: Tensor | int, kin: Tensor) -> Tensor:
        firsts = (
            (start + (stop - start) * self._uniform(0, 0.9999)).long().flatten()[: self._count // 2]
        )
        return torch.cat([firsts, kin[firsts, torch.randint_like(firsts, kin.shape[1])].long()])

    # Geometry, in units of half the frame's height.

    def _turned(self, x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        return angle.cos() * x - angle.sin() * y, angle.sin() * x + angle.cos() * y

    def _sample(self, images: Tensor, x: Tensor, y: Tensor, padding: str) -> Tensor:
        grid = torch.stack([x[:, 0] / ASPECT, y[:, 0]], dim=-1)
        return functional.grid_sample(images / 255, grid, padding_mode=padding, align_corners=False)

    def _whole_frame(self, skin: Skin) -> Tensor:
        zoom, is_flipped = self._uniform(1, 1.5) ** 1.3, self._chance(0.5)
        x, y = self._turned(
            self._x * (1 - 2 * is_flipped) * self._uniform(0.8, 1), self._y, self._normal(0.12)
        )
        x = (x + self._uniform(-1, 1) * (zoom - 1)) / zoom
        y = (y + self._uniform(-1, 1) * (zoom - 1)) / zoom
        rows = self._related(0, len(self._frames), self._frame_kin)
        bgr, first, second, along = self._sample(self._frames[rows], x, y, "border").split(
            [3, 1, 1, 1], 1
        )
        along = along * (255 / ALONG_STEPS)
        bgr = torch.lerp(self._recoloured(bgr, 0.3), skin(bgr, along), first + second)
        return torch.cat(
            [
                bgr,
                torch.lerp(first, second, is_flipped),
                torch.lerp(second, first, is_flipped),
                along,
            ],
            1,
        )

    def _recoloured(self, bgr: Tensor, chance: float) -> Tensor:
        grey = bgr.mean(1, keepdim=True)
        other = (
            torch.lerp(grey, bgr.roll(1, 1), self._uniform(-1, 1.3)) * self._normal(0.22, 3).exp()
        )
        wooden = (0.25 + grey) * self._wood * self._uniform(0.6, 1.8) * self._normal(0.07, 3).exp()
        other = torch.lerp(other, wooden, self._chance(0.25))
        return torch.lerp(bgr, other, self._chance(chance)) * self._normal(0.25).exp()

    def _background(self, is_close: Tensor) -> Tensor:
        angle = self._normal(0.3) + self._uniform(0, 2 * math.pi) * self._chance(0.5)
        x, y = self._turned(self._x * (1 - 2 * self._chance(0.5)), self._y, angle)
        zoom = self._uniform(0.8, 1.9) * (1 + is_close * self._uniform(0, 1.6))
        x = x / zoom + self._normal(0.5) + self._normal(0.06, apart=True)
        y = y / zoom + self._normal(0.4) + self._normal(0.06, apart=True)
        rows = self._related(0, len(self._frames), self._frame_kin)
        return self._recoloured(self._sample(self._backgrounds[rows], x, y, "reflection"), 0.5)

    def _with_thing(self, bgr: Tensor, texture: Tensor, largest: float) -> tuple[Tensor, Tensor]:
        """Paste a board, a bowl or a tool, often the colour of skin. Also returns its cover."""
        x = self._x - self._uniform(-1.5, 1.5) - self._normal(0.05, apart=True)
        x, y = self._turned(x, self._y - self._uniform(-1, 1.3), self._uniform(0, math.pi))
        length = largest * self._uniform(0.15, 1)
        breadth, power = length * self._uniform(0.1, 1), 2 + 8 * self._chance(0.55)
        radius = ((x / length).abs() ** power + (y / breadth).abs() ** power) ** (1 / power)
        cover = ((1 - radius) * breadth * 70).clamp(0, 1) * self._chance(0.65)
        wobble = self._noise(4, 6)
        grain = (y * self._uniform(20, 130) + 3 * wobble).sin() * self._uniform(
            0, 0.1
        ) + 0.06 * wobble
        color = torch.lerp(
            self._uniform(0, 1, 3), self._wood * self._uniform(0.3, 1.5), self._chance(0.6)
        )
        color = color * self._normal(0.1, 3).exp()
        detail = (texture.mean(1, keepdim=True) - 0.35) * self._uniform(0, 1.2) ** 2
        return torch.lerp(
            bgr,
            color * (1 + grain + detail - self._uniform(0, 0.35) * radius.clamp(max=1) ** 2),
            cover,
        ), cover

    def _arm(self, mirror: Tensor, is_real: Tensor, place: Placer) -> tuple[Tensor, Tensor, Tensor]:
        start, stop = (
            self._real_arms * (1 - is_real),
            torch.where(is_real > 0, self._real_arms, len(self._arms)),
        )
        rows = self._related(start, stop, self._arm_kin)
        marks = self._marks[rows][..., None, None, None]
        root, wrist, centre = torch.complex(ASPECT * marks[:, :, 0], marks[:, :, 1]).unbind(1)
        pivot, target, zoom, angle = place(root, centre, 2 * (wrist - centre).abs())
        x, y = self._turned(self._x * mirror - target.real, self._y - target.imag, angle)
        arm = self._sample(self._arms[rows], x / zoom + pivot.real, y / zoom + pivot.imag, "zeros")
        return arm[:, :3], arm[:, 3:4], arm[:, 4:] * (255 / ALONG_STEPS)

    def _wearer(self, is_real: Tensor, is_close: Tensor) -> Placer:
        far_zoom, close_length = self._uniform(0.65, 1.45), self._uniform(0.65, 2.3)

        def place(root: Tensor, centre: Tensor, length: Tensor) -> Placement:
            # Real arms swing about their root, sometimes far enough to cross.
            swing = self._normal(0.22) + self._normal(0.1, apart=True) + 0.6 * self._chance(0.13)
            shifted = root + torch.complex(
                self._normal(0.3) * is_real, self._uniform(0, 0.8) ** 3 + 0.03
            )
            x, y = 0.65 + self._normal(0.5), 1.2 - 1.25 * self._uniform(0, 1) ** 1.7
            close = torch.complex(
                x + self._normal(0.15, apart=True), y + self._normal(0.1, apart=True)
            )
            return (
                torch.where(is_close > 0, centre, root),
                torch.where(is_close > 0, close, shifted),
                torch.lerp(far_zoom, (close_length / length).clamp(1, 6), is_close),
                torch.lerp(swing * is_real, 0.15 + self._normal(0.35), is_close),
            )

        return place

    def _with_stranger(
        self, bgr: Tensor, texture: Tensor, is_there: Tensor
    ) -> tuple[Tensor, Placer, Tensor]:
        """Someone across the table: paste a body and a face, and say where the hands go."""
        level, size = self._uniform(-0.8, 0.25), self._uniform(0.25, 0.65)
        cloth = self._cloth(texture)
        skin = self._wood * self._uniform(0.5, 1.4) * (0.8 + 0.8 * texture.mean(1, keepdim=True))
        x = self._x / size
        for color, above, across, down in ((cloth, 2.1, 1.5, 1.9), (skin, 2.8, 0.55, 0.75)):
            radius = ((x / across) ** 2 + (((self._y - level) / size + above) / down) ** 2).sqrt()
            bgr = torch.lerp(
                bgr, color, ((1 - radius) * 30).clamp(0, 1) * is_there * self._chance(0.7)
            )

        def place(_: Tensor, centre: Tensor, length: Tensor) -> Placement:
            target = torch.complex(
                self._normal(0.3) - 0.7 * size, level + self._normal(0.08, apart=True)
            )
            return centre, target, size / length, math.pi + self._normal(0.45)

        return bgr, place, cloth

    def _cloth(self, texture: Tensor) -> Tensor:
        color = self._uniform(0, 1) ** 1.5 * self._normal(0.3, 3).exp()
        return color * (0.7 + texture * self._uniform(0, 1)) * (1 + 0.12 * self._noise(18, 32))

    def _pasted(self, skin: Skin) -> Tensor:
        is_close = self._chance(CLOSE_UPS)
        bgr, texture = self._background(is_close), self._background(is_close)
        split = (self._noise(2, 3) * 12).sigmoid() * self._chance(0.3)
        bgr = torch.lerp(bgr, texture, split)
        for largest in (2.2, 1.2, 0.8, 0.5):
            bgr, _ = self._with_thing(bgr, texture, largest)

        is_real, first = self._chance(0.68), 1 - 2 * self._chance(0.5)
        has_stranger, has_wearer = (
            torch.lerp(self._chance(0.15), self._chance(0.55), is_close),
            self._chance(0.9),
        )
        bgr, stranger, their_cloth = self._with_stranger(bgr, texture, has_stranger)
        wearer, own_cloth = self._wearer(is_real, is_close), self._cloth(texture)
        cuff = self._uniform(0.95, 2.2) + 9 * self._chance(0.65)
        covers: list[Tensor] = []
        alongs = []
        for mirror, is_stranger in ((first, True), (-first, True), (first, False), (-first, False)):
            arm, cover, along = self._arm(mirror, is_real, stranger if is_stranger else wearer)
            cover = (
                cover
                * (has_stranger if is_stranger else has_wearer)
                * self._chance(0.86, apart=True)
            )
            cloth = their_cloth if is_stranger else own_cloth
            shadow = functional.avg_pool2d(cover, 9, 1, 4)
            bgr = bgr * (1 - self._uniform(0, 0.4) * shadow.roll((4, 3), (2, 3)))
            band = (
                (along - self._uniform(1, 1.3)).abs() < self._uniform(0.03, 0.1)
            ) * self._chance(0.15)
            arm = torch.lerp(skin(arm, along), self._uniform(0, 0.9, 3) ** 2, band)
            is_sleeve = ((along - cuff) * 25).clamp(0, 1)
            sleeve = (5 * shadow - 1).clamp(0, 1) * is_sleeve
            bgr = torch.lerp(torch.lerp(bgr, arm, cover), cloth * (0.6 + 0.4 * shadow), sleeve)
            covers = [earlier * (1 - torch.maximum(cover, sleeve)) for earlier in covers]
            if not is_stranger:
                covers.append(cover * (1 - is_sleeve))
                alongs.append(along)
        along = torch.lerp(alongs[0], alongs[1], (covers[1] > covers[0]).float())
        for _ in range(2):
            bgr, held = self._with_thing(bgr, texture, 0.4)
            covers = [cover * (1 - held) for cover in covers]
        # An enlarged arm is soft. So is all else, or softness would give it away.
        softened = functional.avg_pool2d(bgr, 3, 1, 1, count_include_pad=False)
        bgr = torch.lerp(bgr, softened, is_close * self._uniform(0.3, 1))
        is_left = (first < 0).float()
        left, right = (
            torch.lerp(covers[1], covers[0], is_left),
            torch.lerp(covers[0], covers[1], is_left),
        )
        return torch.cat([bgr, left, right, along], dim=1)

    def _photographed(self, bgr: Tensor) -> Tensor:
        light = (
            self._normal(0.25)
            + self._normal(0.08, apart=True)
            + self._uniform(0, 0.25) * self._noise(3, 5)
        )
        bgr = bgr * (light + self._normal(0.09, 3) + self._normal(0.015, 3, apart=True)).exp()
        bgr = torch.lerp(bgr.mean(1, keepdim=True), bgr, self._uniform(0.6, 1.35))
        bgr = bgr.clamp(1e-3, 1) ** self._normal(0.2).exp()
        blurred = functional.avg_pool2d(bgr, 3, 1, 1, count_include_pad=False)
        bgr = torch.lerp(bgr, blurred, self._uniform(-0.9, 0.9, apart=True))
        return (bgr + self._uniform(0, 0.13) ** 2 * torch.randn_like(bgr)).clamp(0, 1)

    def _hint(self, bgr: Tensor, cover: Tensor) -> Tensor:
        """A colour histogram stands in for the forests, which would be too slow to fit here."""
        blue, green, red = bgr.flatten(2).unbind(1)
        axes = (
            ((blue + green + red) / 3, 0, 1, 16),
            (red - green, -0.25, 0.4, 48),
            (green - blue, -0.25, 0.4, 48),
        )
        cell = torch.zeros_like(blue, dtype=torch.long)
        for value, low, high, bins in axes:
            cell = cell * bins + ((value - low) * (bins / (high - low))).long().clamp(0, bins - 1)
        # Sometimes only parts of the frame are labelled, as with strokes.
        labelled = (self._noise(5, 8) > 0.8 - 9 * self._chance(0.75)).flatten(1)
        counts = torch.zeros(self._count, 2, 16 * 48 * 48, device=self._device)
        counts[:, 0].scatter_add_(1, cell, cover.flatten(1) * self._normal(0.6).exp().view(-1, 1))
        counts[:, 1].scatter_add_(1, cell, (1 - cover).flatten(1) * labelled)
        counts = counts.view(-1, 2, 16, 48, 48)
        near = functional.avg_pool3d(counts, 3, 1, 1)
        counts = (
            counts * self._uniform(0, 0.5)[..., None]
            + near
            + 0.02 * functional.avg_pool3d(near, (1, 5, 5), 1, (0, 2, 2))
        )
        probability = (counts[:, 0] / (counts.sum(1) + 1e-4)).flatten(1).roll(self._count // 2, 0)
        return 2 * probability.gather(1, cell).view_as(cover) - 1

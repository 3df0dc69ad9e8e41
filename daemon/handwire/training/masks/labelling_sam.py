"""Outlines hands with SAM 2.1 (Ravi et al., 2024), prompted by their keypoints."""

import cv2
import numpy as np
import torch
from transformers import Sam2Config, Sam2Model

from handwire.estimators.joints.crops import Crop, extent
from handwire_kernels.arrays import F64, U8, Bool

MODEL = "facebook/sam2.1-hiera-tiny"
MEAN_RGB, SPREAD_RGB = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# Each prompt is the mean of these keypoints. Fingertips are often hidden behind a held thing.
PROMPTS = [[0, 5, 17], [1, 2, 5], [5, 9], [0, 0, 0, 9], [9, 13, 17]]
SKIN_DISTANCE = 0.22  # between log colour ratios, up to which a forearm counts as bare


class Outliner:
    def __init__(self, pixels: int) -> None:
        """SAM was trained at 1,024 pixels. It holds up down to 384, which is ten times quicker."""
        config = Sam2Config.from_pretrained(MODEL)
        config.prompt_encoder_config.image_size = pixels
        config.vision_config.backbone_feature_sizes = [[pixels // k] * 2 for k in (4, 8, 16)]
        self._model = Sam2Model.from_pretrained(MODEL, config=config, dtype=torch.bfloat16).eval()
        self._model.requires_grad_(False)
        self._pixels = pixels

    def outline(self, bgr: U8, hands: F64, crop: Crop) -> list[tuple[Bool, float]]:
        """Return each hand's mask, with its bare forearm, and a rating of it up to 1.

        `hands` is (n, 21, 2). Only what lies in the upright `crop` is looked at.
        """
        pixels = self._pixels
        picture = _brightened(crop.cut(bgr, pixels, cv2.BORDER_CONSTANT))
        points = ((hands - (crop.x, crop.y)) / crop.size + 0.5) * pixels - 0.5
        rgb = torch.from_numpy((picture[..., ::-1] / 255 - MEAN_RGB) / SPREAD_RGB)
        features = self._model.get_image_embeddings(rgb.permute(2, 0, 1)[None].bfloat16())
        small = np.asarray(
            cv2.resize(picture, (pixels // 4,) * 2, interpolation=cv2.INTER_AREA), np.uint8
        )
        scale = 4 * crop.size / pixels
        corner = np.array([crop.x, crop.y]) - crop.size / 2 + scale / 2
        to_frame = np.column_stack([scale * np.eye(2), corner])
        logits, ratings = [], []
        for index, own in enumerate(points):
            others = [hand[PROMPTS[0]].mean(0) for i, hand in enumerate(points) if i != index]
            prompts = np.array([own[group].mean(0) for group in PROMPTS] + others)
            is_own = np.arange(len(prompts)) < len(PROMPTS)
            places = (prompts / pixels - 0.5) * crop.size + (crop.x, crop.y)
            is_used = ((places >= 0) & (places < bgr.shape[1::-1])).all(axis=1)
            is_used[2] = True  # SAM needs one prompt, even for a hand that is mostly out of view
            answer = self._model(
                image_embeddings=features,
                input_points=torch.from_numpy(prompts[is_used]).float()[None, None],
                input_labels=torch.from_numpy(is_own[is_used]).long()[None, None],
                multimask_output=True,
            )
            candidates = answer.pred_masks[0, 0].float().numpy()
            scores = answer.iou_scores[0, 0].float().numpy()
            best, rating = _best(candidates, scores, small, own / 4)
            logits.append(cv2.warpAffine(best, to_frame, bgr.shape[1::-1], borderValue=(-20,)))
            ratings.append(rating)
        highest = np.max(logits, axis=0)
        return [((z > 0) & (z == highest), r) for z, r in zip(logits, ratings, strict=True)]


def _best(candidates: F64, scores: F64, bgr: U8, points: F64) -> tuple[F64, float]:
    """Choose the mask that fits the skeleton, and takes in a bare forearm but no sleeve."""
    size = extent(points)
    palm, near = np.zeros((2, *bgr.shape[:2]), np.uint8)
    cv2.fillConvexPoly(palm, cv2.convexHull(points[[0, 2, 5, 9, 17]].astype(np.int32)), (1,))
    hull = cv2.convexHull(points.astype(np.int32))
    cv2.fillConvexPoly(near, hull, (1,))
    cv2.polylines(near, [hull], True, (1,), max(int(0.4 * size), 1))
    forwards = points[[5, 9, 17]].mean(0) - points[0]
    rows, columns = np.indices(palm.shape)
    is_behind = (columns - points[0, 0]) * forwards[0] + (rows - points[0, 1]) * forwards[1] < 0
    colour = np.log(bgr + 10.0)
    ratios = colour - np.median(colour[palm > 0] if palm.any() else colour[0], axis=0)
    shade = ratios.mean(axis=2)
    is_skin = np.abs(ratios - shade[..., None]).sum(2) + 0.1 * np.abs(shade) < SKIN_DISTANCE
    ratings, merits = [], []
    for logits, score in zip(candidates, scores, strict=True):
        mask = logits > 0
        area, arm = mask.sum() + 1, mask & is_behind
        spill = (mask & ~is_behind & (near == 0)).sum() / area
        missed = 1 - (mask & (palm > 0)).sum() / (palm.sum() + 1)
        vague = 1 - (logits > 1).sum() / ((logits > -1).sum() + 1)
        ratings.append(float(score - spill - 0.3 * missed - 0.5 * vague))
        bare = ((arm & is_skin).sum() - 1.5 * (arm & ~is_skin).sum()) / size**2
        merits.append(ratings[-1] + 0.25 * np.tanh(2 * bare))
    chosen = int(np.argmax(merits))
    return candidates[chosen], ratings[chosen]


def _brightened(bgr: U8) -> U8:
    level = max(float(bgr[bgr > 0].mean()) / 255, 0.05)
    gamma = np.clip(np.log(0.42) / np.log(min(level, 0.9)), 0.55, 1)
    return np.asarray(cv2.LUT(bgr, (255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)))

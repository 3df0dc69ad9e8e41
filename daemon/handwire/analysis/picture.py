"""How fit a picture is for finding hands in."""

import cv2

from handwire_kernels.arrays import U8

SIZE = (320, 180)


def picture_quality(bgr: U8) -> dict[str, float]:
    """Return `brightness`, 0 to 1, and `sharpness`, which is fine detail over coarse."""
    grey = cv2.cvtColor(cv2.resize(bgr, SIZE), cv2.COLOR_BGR2GRAY)
    sharpness = []
    for picture in (grey, grey.T.copy()):  # motion blurs one direction and spares the other
        fine, coarse = (cv2.norm(picture[step:], picture[:-step]) for step in (1, 4))
        sharpness.append(fine / max(coarse, 1))
    return {"brightness": round(cv2.mean(grey)[0] / 255, 3), "sharpness": round(min(sharpness), 3)}

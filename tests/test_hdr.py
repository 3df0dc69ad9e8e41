import av
import numpy as np
import pytest

from handwire import open_source

BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]


def pq(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(nits):
    luminance = (nits @ [0.2627, 0.678, 0.0593])[..., None] / 1000 + 1e-9
    scene = nits / 1000 * luminance ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize(("transfer", "signal"), [(16, pq), (18, hlg)])
def test_hdr_video_looks_like_the_picture_that_it_was_made_from(scene, tmp_path, transfer, signal):
    bgr = scene.color(0.0)[0]
    nits = 203 * (bgr[..., ::-1] / 255) ** 2.4 @ np.transpose(BT709_TO_BT2020)
    frame = av.VideoFrame.from_ndarray(np.uint16(signal(nits) * 65535), "rgb48le")
    with av.open(str(tmp_path / "hdr.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "4"}, width=640, height=360)
        context = stream.codec_context
        context.pix_fmt = "yuv420p10le"
        context.color_trc, context.color_primaries, context.colorspace = transfer, 9, 9
        container.mux(stream.encode(frame.reformat(format="yuv420p10le", dst_colorspace=9)))
        container.mux(stream.encode())
    [read] = open_source(tmp_path / "hdr.mp4").frames()
    assert np.abs(read.color.astype(int) - bgr).mean() < 2

import json
import os

import cv2
import numpy as np
import pytest

from handwire.estimators.forests.identification import PUBLISHED_MAXWELL
from handwire.models.store import load_model
from handwire.synthetic.scene import GeneratedExample
from handwire.training.masks.color_model import ColorTraining, train_color
from helpers import json_lines, refusal, run, succeed


def test_train_eval_and_process(dataset, tmp_path):
    model, worst, out = tmp_path / "new/gloves.model", tmp_path / "worst.png", tmp_path / "out"
    succeed("train", "color", dataset, "-o", model, "--pool-size", 2, "-k", 2, "--width", 160)
    assert load_model(model).network
    assert (len(load_model(model).forests), load_model(model).settings.width) == (2, 160)

    scores = json.loads(succeed("eval", dataset, "--model", model, "--json", "--worst", worst))
    assert scores["left_right_f1"] > 0.9
    assert np.diag(scores["confusion"]).min() > 0.85
    assert cv2.imread(str(worst)).any()
    assert "true \\ found" in succeed("eval", dataset)

    succeed("process", dataset / "frames", "--model", model, "--out", out, "--masks")
    results = json_lines((out / "frames.jsonl").read_text())
    assert [result["frame"] for result in results] == [0, 1, 2]
    mask = cv2.imread(str(out / "frames/000002.png"), cv2.IMREAD_UNCHANGED)
    assert np.mean(mask == cv2.imread(str(dataset / "masks/2.png"), 0)) > 0.97


def test_single_model_base_and_refitted_sides():
    examples = [GeneratedExample(0.7 * index) for index in range(10)]
    single = train_color(examples, ColorTraining(single=True, fit_sides=True))
    assert len(single.forests) == 1
    assert not np.allclose(single.maxwell, PUBLISHED_MAXWELL, atol=0.05)
    assert single.network is None
    grown = train_color(examples[:2], ColorTraining(), base=single)
    assert (len(grown.forests), grown.settings.neighbours) == (3, 2)
    assert np.array_equal(grown.maxwell, single.maxwell)


def test_bad_input_gets_one_line(dataset, tmp_path, endpoint):
    (tmp_path / "bad.model").write_text("junk")
    out = ["--out", tmp_path / "out"]
    assert "absent.mp4: no such file" in refusal("serve", "absent.mp4", "--bind", endpoint)
    damaged = ["--model", tmp_path / "bad.model"]
    assert "bad.model: damaged" in refusal("serve", "generated:", "--bind", endpoint, *damaged)
    assert "decay" in refusal("process", "generated:1", *out, "--decay", "nan")
    assert "--backend" in refusal("process", "generated:1", *out, "--backend", "tpu")
    assert "an endpoint is" in refusal("listen", "--connect", "5555")
    cv2.imwrite(str(dataset / "masks/1.png"), np.zeros((9, 9), np.uint8))
    assert "1.png: the mask is 9x9" in refusal("train", "color", dataset, "-o", tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_without_a_gpu_auto_says_why_and_cuda_fails(tmp_path):
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    command = ["process", "generated:1", "--out", tmp_path]
    assert "back end: cpu, because" in run(*command, env=hidden).stderr
    assert "cuda back end cannot run" in refusal(*command, "--backend", "cuda", env=hidden)


@pytest.mark.cuda
def test_with_a_gpu_auto_takes_it(tmp_path):
    finished = run("process", "generated:1", "--out", tmp_path)
    [said] = finished.stderr.splitlines()
    assert "back end: cuda, because" in said
    assert finished.returncode == 0


def test_bench_times_the_users_own_footage():
    tables = json.loads(succeed("bench", "generated-both:5", "--json", "--no-smooth"))
    [[pipeline], stages, [served], commands] = tables.values()
    assert 0 < pipeline["p50_ms"] <= pipeline["p99_ms"]
    assert {"network", "pose"} < {stage["name"] for stage in stages}
    *timed, rest = (stage["share"] for stage in stages)
    assert min(timed) > 0 and rest >= 0  # the rest is a difference of two passes, so it may be 0
    assert served["peak_mb"] > 50 < commands[-1]["peak_mb"]

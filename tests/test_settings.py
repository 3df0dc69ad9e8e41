import subprocess
from pathlib import Path

import pytest

from handwire import HandwireError
from handwire.service.config import configure
from helpers import TESTS, refusal, succeed


def read(tmp_path, text, sources=(), **flags):
    (tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return configure(tmp_path / "s.toml", sources, flags)


def test_format_1_stays_readable_and_flags_outrank_it():
    path = TESTS / "formats/settings-1.toml"
    service, streams = configure(path, [], {})
    assert (service.bind, service.publish_frames) == ("tcp://*:7000", True)
    assert (service.key, service.allow) == (
        path.with_name("s.key_secret"),
        [path.with_name("friends")],
    )
    assert (streams["head"].source, streams["head"].mirrored) == ("0,1280x720,30fps", True)
    assert streams["head"].model == [path.with_name("me.npz")]
    desk = streams["desk"]
    assert (desk.source, desk.mirrored, desk.backend) == (
        str(path.with_name("depth")),
        False,
        "cpu",
    )
    assert desk.intrinsics == (224.5, 230.5, 160, 120)
    service, streams = configure(path, [], {"publish_frames": False, "mirrored": False})
    assert not (service.publish_frames or streams["head"].mirrored)
    assert list(configure(path, ["generated:"], {})[1]) == ["generated"]


def test_a_file_as_windows_saves_it(tmp_path):
    _, streams = read(tmp_path, b"\xef\xbb\xbf[streams.a]\r\nsource = 0\r\n")
    assert streams["a"].source == "0"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("publish-frames = true", "unknown key publish-frames; the nearest is publish_frames"),
        ("[streams.a]\nsorce = '0'", "unknown key streams.a.sorce; the nearest is source"),
        ("[stream.a]\nsource = '0'", "the nearest is streams"),
        ("[streams.a]\nsource = '0'\nbind = 'x'", "streams.a.bind belongs at the top"),
        ("[streams.a]\nmirrored = true", "streams.a.source: field required"),
        ("[[streams]]\nsource = '0'", r"\[streams.NAME\]"),
        ("backend = 'tpu'", "backend: input should be 'auto'"),
        ("bind = 5555", "bind: input should be a valid string"),
        ("version = 2", "version is 2"),
        ("speed = ", "not TOML"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 2_000_000, "at most"),
        ("speed = 1".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(HandwireError, match=rf"s\.toml: .*{cause}"):
        read(tmp_path, text)


def verify(unit, *scope):
    command = ["systemd-analyze", *scope, "verify", "--recursive-errors=no", unit]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("scope", ["--user", "--system"])
@pytest.mark.needs("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path, scope):
    config = tmp_path / 'odd "100%" $HOME é/settings.toml'
    command = ["service", "install", "--config", config, "--folder", tmp_path]
    command += ["--system"] * (scope == "--system")
    assert "enable --now handwire" in succeed(*command, "rtsp://me:hunter2@cam.invalid/a", "0")
    assert list(configure(config, [], {})[1]) == ["cam.invalid", "video0"]
    assert config.stat().st_mode & 0o777 == 0o600
    unit = Path(tmp_path / "handwire.service")
    text = unit.read_text()
    assert "hunter2" not in text
    assert r"odd \"100%%\" $$HOME é" in text
    checked = verify(unit, scope)
    assert (checked.returncode, checked.stderr) == (0, "")

    unit.write_text(text.replace("WatchdogSec", "WatchdogSecs"))
    assert verify(unit, scope).returncode
    assert "--overwrite" in refusal(*command)
    assert "put the sources there" in refusal(*command, "1")

"""Status, changes to a running service, and who may ask for them."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from handwire.models.store import save_model, shipped_path
from handwire.synthetic.scene import GeneratedExample
from handwire.training.masks.color_model import ColorTraining, train_color
from handwire_client import Client, Control, Keys, Pusher, ServiceError, Subscriber
from helpers import await_log, eventually, free_port, json_lines, refusal, run, succeed


@pytest.fixture(scope="module")
def blind_model(tmp_path_factory):
    """It knows blue gloves only, so it finds no bare hand."""
    model = train_color([GeneratedExample(0.0, (220, 60, 120))], ColorTraining())
    path = tmp_path_factory.mktemp("model") / "blind.npz"
    save_model(model, path)
    return path


def test_status_describes_streams_and_is_a_health_check(serve, endpoint, control):
    assert "no service at" in refusal("status", "--connect", endpoint)
    serve("generated-both:", "--speed", 0.3)
    eventually(lambda: control.streams()["generated-both"]["fps"])
    assert "generated-both  running  640x360" in succeed("status", "--connect", endpoint)
    [report] = json.loads(succeed("status", "--connect", endpoint, "--json"))["streams"].values()
    assert report["intrinsics"] == [380, 380, 319.5, 179.5]
    assert (report["joint_names"][0], len(report["bones"]), report["backend"]) == (
        "wrist",
        21,
        "cpu",
    )
    assert report["models"].items() >= {"color": "shipped", "pose": "shipped"}.items()
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]


def test_a_model_is_swapped_with_no_frame_lost(
    serve, endpoint, control, blind_model, tmp_path, color_model, pose_model
):
    same = tmp_path / "same.npz"
    save_model(replace(color_model), same)
    (tmp_path / "junk.npz").write_text("junk")
    serve("generated:", "--speed", 0.3, "--estimate", "masks", "--view", "worn")
    with Client(endpoint, timeout_s=30) as client:
        results = [client.receive()]
        for path, cause in [
            (tmp_path / "junk.npz", "damaged"),
            (shipped_path(type(pose_model)), "cannot use"),
        ]:
            with pytest.raises(ServiceError, match=cause):
                control.swap_model(path)
        control.swap_model(same)
        swapped_at = control.streams()["generated"]["frames"]
        while results[-1].frame < swapped_at + 3:
            results.append(client.receive())
        assert {tuple(hand.id for hand in each.hands) for each in results} == {(1, 2)}
        succeed("swap", blind_model, "--connect", endpoint)
        while results[-1].hands:
            results.append(client.receive())
    assert not any(each.missed or each.restarted for each in results)
    assert control.streams()["generated"]["models"]["color"] == "blind.npz"
    assert "color: blind.npz" in succeed("status", "--connect", endpoint)
    succeed("swap", "--shipped", "--connect", endpoint)
    assert control.streams()["generated"]["models"]["color"] == "shipped"
    with Client(endpoint, timeout_s=30) as client:
        # While the generated arms cross, a fresh start may see only one of them.
        assert any(len(client.receive().hands) == 2 for _ in range(40))


def test_a_stream_that_has_ended_takes_no_model(serve, control, blind_model):
    serve("generated:1", "push:cam")
    eventually(lambda: control.streams()["generated"]["state"] == "ended")
    with pytest.raises(ServiceError, match="generated has ended"):
        control.swap_model(blind_model, "generated")
    control.swap_model(blind_model)
    models = {name: each["models"]["color"] for name, each in control.streams().items()}
    assert models == {"generated": "shipped", "cam": "blind.npz"}


def test_a_refused_reload_leaves_the_frame_in_the_worker_alone(serve, endpoint, control, tmp_path):
    path, jam = tmp_path / "s.toml", tmp_path / "jam"
    text = "publish_frames = true\n[streams.a]\nsource = 'push:a'\n[streams.b]\nsource = 'push:b'\n"
    path.write_text(text)
    faults = f"def wait():\n open('{jam}', 'a').close()\n"
    faults += f" while os.path.exists('{jam}'): time.sleep(0.01)\n"
    faults += "before_each_frame(lambda frame: frame.index or wait())"
    serve("--config", path, "--wait-for", 1, faults=faults)
    with Client(endpoint, frames=True, timeout_s=30) as client, Pusher("a", endpoint) as pusher:
        pusher.push(np.zeros((36, 64, 3), np.uint8))
        eventually(jam.exists)
        path.write_text(text + "decay = 7.0")  # a's new worker is ready before b's is refused
        with pytest.raises(ServiceError, match="decay"):
            control.reload()
        for _ in range(20):
            pusher.push(np.full((36, 64, 3), 99, np.uint8))
            time.sleep(0.01)
        jam.unlink()
        first = client.receive()
    assert (first.frame, first.color.max()) == (0, 0)


def test_a_client_waits_for_a_service_behind_a_tunnel_that_hangs_up():
    with (
        socket.create_server(("127.0.0.1", 0)) as tunnel,
        Subscriber(f"tcp://127.0.0.1:{tunnel.getsockname()[1]}") as subscriber,
    ):
        hang_up = lambda: [tunnel.accept()[0].close() for _ in range(12)]  # noqa: E731
        (hanging_up := threading.Thread(target=hang_up, daemon=True)).start()
        while hanging_up.is_alive():
            with pytest.raises(TimeoutError):
                subscriber.receive(0.1)


def test_settings_are_reloaded_whole_or_not_at_all(serve, endpoint, control, tmp_path):
    path = tmp_path / "s.toml"
    kept = "speed = 0.3\n[streams.kept]\nsource = 'generated:'\n"
    path.write_text(kept + "[streams.old]\nsource = 'push:old'")
    serve("--config", path)
    with Client(endpoint, streams=["kept"], timeout_s=30) as client:
        results = [client.receive()]
        assert results[0].left.centre[0] < results[0].right.centre[0]
        for text, cause in [
            (kept + "mirrored = true\n[streams.new]\nsource = 'absent.mp4'", "no such file"),
            (kept + "decay = 7.0\n[streams.new]\nsource = 'push:new'", "decay"),
            ("publish_frames = true\n" + kept, "publish_frames needs a restart"),
        ]:
            path.write_text(text)
            with pytest.raises(ServiceError, match=cause):
                control.reload()
            assert list(control.streams()) == ["kept", "old"]
        path.write_text(kept + "mirrored = true\n[streams.new]\nsource = 'generated-depth:'")
        succeed("reload", "--connect", endpoint)
        while results[-1].left.centre[0] < results[-1].right.centre[0]:
            results.append(client.receive())
    assert not any(each.missed or each.restarted for each in results)
    assert list(control.streams()) == ["kept", "new"]
    eventually(lambda: control.streams()["new"]["frames"])


def test_json_logs_and_metrics(start, endpoint, control):
    port = free_port()
    service = start("serve", "generated:", "--bind", endpoint, "--json", "--metrics-port", port)
    assert json.loads(await_log(service, "serving"))["level"] == "info"
    eventually(lambda: control.streams()["generated"]["frames"])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = {each.name: each for m in text_string_to_metric_families(text) for each in m.samples}
    assert samples["handwire_frames_total"].labels == {"stream": "generated"}
    assert samples["handwire_frames_total"].value > 0 < samples["handwire_latency_seconds"].value
    assert "absent.mp4" in json_lines(run("serve", "absent.mp4", "--json").stderr)[0]["message"]


def test_systemd_hears_ready_a_watchdog_that_follows_the_worker_and_stopping(
    start, endpoint, socket_path, tmp_path
):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"{socket_path}.notify")
        manager.settimeout(60)
        environment = {"NOTIFY_SOCKET": f"{socket_path}.notify", "WATCHDOG_USEC": "400000"}
        jam = tmp_path / "jam"
        faults = f"def wait(_):\n while os.path.exists('{jam}'): time.sleep(0.01)\n"
        faults += "before_each_frame(wait)"
        service = start(
            "serve", "generated:", "--bind", endpoint, faults=faults, env=os.environ | environment
        )
        eventually(lambda: manager.recv(99) == b"READY=1")
        assert [manager.recv(99) for _ in range(4)] == [b"WATCHDOG=1"] * 4
        jam.touch()
        manager.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(30):
                manager.recv(99)
        jam.unlink()
        manager.settimeout(60)
        assert manager.recv(99) == b"WATCHDOG=1"
        service.terminate()
        eventually(lambda: manager.recv(99) == b"STOPPING=1")
    assert service.wait(10) == 0


def test_keys_admit_only_the_listed_and_a_subscriber_cannot_control(start, tmp_path):
    for name in ("service", "friends/reader", "admin", "stranger"):
        succeed("keygen", tmp_path / name)
    assert (tmp_path / "admin.key_secret").stat().st_mode & 0o777 == 0o600
    assert "never replaced" in refusal("keygen", tmp_path / "admin")
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    secret = ["--key", tmp_path / "service.key_secret"]
    assert "go together" in refusal("serve", "generated:", "--bind", endpoint, *secret)
    allowed = ["--allow", tmp_path / "friends", "--allow-control", tmp_path / "admin.key"]
    everywhere = endpoint.replace("127.0.0.1", "*")
    service = start("serve", "generated:", "--bind", everywhere, "--speed", 0.3, *secret, *allowed)
    await_log(service, "serving")

    def keys(name, service="service"):
        return Keys(tmp_path / f"{name}.key_secret", tmp_path / f"{service}.key")

    with Client(endpoint, keys=keys("friends/reader"), timeout_s=30) as reader:
        assert all(reader.receive().hands for _ in range(5))
    for given, heard, logged in [
        (None, "needs keys", "it has no keys"),
        (keys("stranger"), "does not list this key", "its key is not listed"),
        (keys("admin", "stranger"), "has another key", "is not this service's key"),
    ]:
        for kind in (Subscriber, Client):
            with (
                kind(endpoint, keys=given) as outsider,
                pytest.raises(PermissionError, match=heard),
            ):
                outsider.receive(30)
        assert "a client of the stream was refused" in await_log(service, logged)
    wrong = ["--key", tmp_path / "admin.key_secret", "--service-key", tmp_path / "stranger.key"]
    for command in ("listen", "status"):
        assert "check --service-key" in refusal(command, "--connect", endpoint, *wrong)
    await_log(service, "a client of the control port was refused")
    with Control(endpoint, keys=keys("admin"), timeout_s=30) as admin:
        assert admin.status()["healthy"]
    reader = Control(endpoint, keys=keys("friends/reader"), timeout_s=30)
    with reader, pytest.raises(PermissionError, match="--allow-control"):
        reader.status()
    succeed("status", "--connect", endpoint)  # its own user needs no key
    service.terminate()
    assert service.wait(10) == 0


def test_images_stay_in_the_process_unless_switched_on(serve, endpoint):
    serve("generated:4", "--wait-for", 1)
    with Subscriber(endpoint, frames=True) as subscriber:
        assert {kind for kind, _ in subscriber} == {"hands", "status"}


@pytest.mark.skipif(os.getuid(), reason="only root can become another user")
def test_another_user_can_reach_no_socket(serve, socket_path):
    socket_path.parent.chmod(0o755)
    serve("push:cam", umask=0)
    paths = eventually(
        lambda: (
            len(found := [p for p in socket_path.parent.iterdir() if p.is_socket()]) == 3 and found
        )
    )
    script = "import os, socket, sys; os.setuid(65534); socket.socket(1).connect(sys.argv[1])"
    for path in paths:
        tried = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
        assert "PermissionError" in tried.stderr

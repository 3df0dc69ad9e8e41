"""Gestures and events: what makes them, and how they reach clients, files and OSC."""

import json
import socket
import time
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from pythonosc.osc_message import OscMessage

from handwire import Hand, Palm, Tracker, open_source
from handwire.analysis.events import EventDetector
from handwire.synthetic.posed import CURLED, GESTURES, PINCHING, RELAXED, THUMB_OUT, Key, PosedScene
from handwire.synthetic.scene import CAMERA, OPEN_DEG
from handwire_client import Client, Event, Pusher
from handwire_client.events import EventReader
from helpers import json_lines, refusal, succeed

ALL = ["--every-frame", "--wait-for", 1]


def hand(id=1, x=0.0, y=0.0, **fields):
    palm = Palm(np.array([x, y, 0.5]), np.zeros(3), np.zeros(3))
    always = {"confidence": 1, "angle": 0, "box": (), "centre": (), "velocity": (), "outline": []}
    return Hand(id=id, side="right", contours=[], palm=palm, **always, **fields)


def events_of(frames, is_worn=False):
    detector = EventDetector()
    made = [detector.follow(hands, i, i / 30, np.eye(2), is_worn) for i, hands in enumerate(frames)]
    return [(e.frame, e.type, e.name) for events in [*made, detector.finish()] for e in events]


def assert_paired(events):
    open_now = Counter()
    for event in events:
        if event.end_type:
            open_now[event.id, event.end_type] += 1
        elif event.type not in ("swipe", "gap"):
            open_now[event.id, event.type] -= 1
        assert set(open_now.values()) <= {0, 1}, event
    assert open_now and not any(open_now.values())


def test_a_pinch_that_wavers_is_one_pinch_and_ends_when_its_hand_vanishes():
    levels = [0, 0.9, 0.7, 0.9, 0.65, 0.5, 0.9, None, 0.9]
    assert events_of([[hand(pinch=level)] for level in levels] + [[]] * 30) == [
        (0, "enter", None),
        (1, "pinch_start", None),
        (5, "pinch_end", None),
        (6, "pinch_start", None),
        (24, "pinch_end", None),
        (24, "leave", None),
    ]


def test_a_gesture_starts_within_six_frames_and_outlasts_a_flicker():
    shown = [None] * 5 + ["ok", None] + ["fist"] * 8 + [None] + ["fist"] * 3 + ["point"] * 8
    assert events_of([[hand(gesture=each)] for each in shown])[1:-1] == [
        (11, "gesture_start", "fist"),
        (21, "gesture_end", "fist"),
        (23, "gesture_start", "point"),
        (26, "gesture_end", "point"),
    ]


@pytest.mark.parametrize(
    ("name", "way"), [("left", (-1, 0)), ("right", (1, 0)), ("up", (0, -1)), ("down", (0, 1))]
)
def test_a_swipe_and_its_return_are_one_swipe(name, way):
    path = np.r_[np.zeros(20), np.linspace(0, 0.25, 7), np.linspace(0.25, 0, 9), np.zeros(20)]

    def swipes(slowing=1, is_worn=False, **fields):
        steps = np.interp(np.arange(len(path) * slowing) / slowing, range(len(path)), path)
        frames = [[hand(1, *np.multiply(way, step), **fields)] for step in steps]
        return [name for _, kind, name in events_of(frames, is_worn) if kind == "swipe"]

    assert swipes() == swipes(is_worn=True, gesture="open_palm") == [name]
    assert swipes(slowing=5) == swipes(contact=0.9) == swipes(is_worn=True) == []


def held(angles):
    return PosedScene([Key(0, angles)])


def events_in(scene, image, frames):
    with Tracker(backend="cpu", intrinsics=CAMERA, view="facing") as tracker:
        pictures = (scene.render(frame / 30)[image == "depth"] for frame in range(frames))
        return [event for picture in pictures for event in tracker.process(picture).events]


@pytest.mark.parametrize("image", ["color", "depth"])
def test_poses_are_named_from_colour_and_from_depth(image):
    with Tracker(backend="cpu", intrinsics=CAMERA, view="facing") as tracker:
        for name, angles in (GESTURES | {None: RELAXED}).items():
            tracker.reset()
            picture = held(angles).render(0.0)[image == "depth"]
            [*_, last] = [tracker.process(picture) for _ in range(6)]
            assert [each.gesture for each in last.hands] == [name]


@pytest.mark.parametrize("image", ["color", "depth"])
def test_a_moving_hand_gives_its_events_in_time(image):
    palm, left, right = GESTURES["open_palm"], (100, 90, 450), (-110, 90, 450)
    poses = {3: RELAXED, 8: palm, 15: palm, 20: PINCHING, 24: PINCHING, 28: palm, 32: palm}
    keys = [Key(frame / 30, angles, left) for frame, angles in poses.items()]
    events = events_in(PosedScene([*keys, Key(40 / 30, palm, right)]), image, 43)
    first = {(event.type, event.name): event.frame for event in reversed(events)}
    assert 3 < first["gesture_start", "open_palm"] <= 8 + 6
    assert 15 < first["pinch_start", None] <= 20 + 3
    assert [event.name for event in events if event.type == "swipe"] == ["right"]


def test_a_pinch_with_curled_fingers_is_a_pinch_and_a_fist_is_not():
    def starts(angles):
        joints = held(angles).hands(0)[0][0] / 1000
        closed = hand(pinch=0.9, grab=0.85, joints=joints, angles=np.zeros(20))
        return {kind for _, kind, _ in events_of([[closed]])}

    assert "pinch_start" in starts([*PINCHING[:2], CURLED, CURLED, CURLED])
    assert starts(GESTURES["fist"]) == {"enter", "grab_start", "grab_end", "leave"}


def test_a_taught_pose_is_recognised_and_added_to_its_file(tmp_path):
    three_and_thumb = [THUMB_OUT, OPEN_DEG[1], CURLED, *OPEN_DEG[3:]]
    file, options = tmp_path / "mine.npz", ["--fps", 3, "--intrinsics", ",".join(map(str, CAMERA))]
    for name, angles in (("=spider", three_and_thumb), ("one", GESTURES["point"])):
        np.save(tmp_path / "pose.npy", [held(angles).render(t)[1] for t in (0, 1, 2)])
        printed = succeed("teach", name, tmp_path / "pose.npy", "-o", file, *options)
    assert printed.endswith("=spider, one\n")
    assert "too like 'one'" in refusal("teach", "two", tmp_path / "pose.npy", "-o", file, *options)
    with Tracker(file, backend="cpu", intrinsics=CAMERA) as tracker:
        for angles, name in ((three_and_thumb, "=spider"), (GESTURES["victory"], "victory")):
            tracker.reset()
            [*_, last] = [tracker.process(held(angles).render(1.5)[1]) for _ in range(6)]
            assert last.hands[0].gesture == name


def test_process_the_service_and_a_replay_give_the_same_events(serve, start, endpoint, tmp_path):
    succeed("process", "generated-depth:75", "--out", tmp_path)
    lines = json_lines((tmp_path / "generated-depth.jsonl").read_text())
    written = [Event.from_body(e, "generated-depth") for l in lines for e in l.get("events", ())]  # noqa: E741
    assert {"enter", "pinch_start", "pinch_end", "leave"} <= {event.type for event in written}
    assert [event.seq for event in written] == list(range(1, len(written) + 1))
    assert_paired(written)

    recorder = start("record", tmp_path / "r.mcap", "--connect", endpoint)
    serve("generated-depth:75", "--every-frame", "--wait-for", 2, "--speed", 0)
    with Client(endpoint, latest=True) as client:
        slow = [time.sleep(0.02) or event for event in client.events()]
    assert slow == written
    assert recorder.wait(30) == 0

    start("replay", tmp_path / "r.mcap", "--bind", f"{endpoint}2", *ALL, "--speed", 0)
    with Client(f"{endpoint}2") as client:
        assert list(client.events()) == written


def test_every_start_ends_when_the_camera_or_the_service_vanishes(serve, endpoint, scene):
    service, seen = serve("push:cam"), []
    with Client(endpoint) as client, Pusher("cam", endpoint) as pusher:
        for round_, vanish in enumerate((lambda: None, service.kill), 1):
            while Counter(each.type for each in seen)["enter"] < 2 * round_:
                pusher.push(None, scene.render(1.8)[1], intrinsics=CAMERA)
                with suppress(TimeoutError):
                    seen += client.receive(0.1).events
            vanish()
            for event in client.events():
                seen.append(event)
                if Counter(each.type for each in seen)["leave"] == 2 * round_:
                    break
    assert_paired(seen)


def test_a_client_that_lost_events_learns_of_it():
    def message(seq, kind):
        return "events", {"stream": "a", "events": [Event(kind, seq, 0, 1, seq=seq).to_body()]}

    def beat(count):
        return "heartbeat", {"stream": "", "session": "s", "streams": {"a": {"events": count}}}

    reader = EventReader()
    heard = [
        message(5, "grab_start"),
        beat(4),
        message(9, "grab_end"),
        message(10, "enter"),
        beat(11),
    ]
    types = [event.type for each in heard for event in reader.take(*each)]
    assert types == ["grab_start", "gap", "grab_end", "enter", "gap", "leave"]


def test_osc_gets_joints_and_events(serve, endpoint):
    serve("generated-depth:1", *ALL)
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(5)
        succeed("osc", receiver.getsockname()[1], "--connect", endpoint)
        sent = {}
        while "/hands/left/event/leave" not in sent:
            message = OscMessage(receiver.recv(999))
            sent[message.address] = message.params
    assert sent["/hands/left/centre"][0] < 0.5 < sent["/hands/right/centre"][0]
    assert (sent["/hands/left/event/enter"], len(sent["/hands/right/joints"])) == (["", 1], 63)
    assert sent["/hands/left/present"] == [0]
    assert "PORT" in refusal("osc", "99999")


def test_osc_does_not_mix_the_hands_of_two_streams(serve, endpoint):
    serve("generated-depth:", "generated:", "--speed", 0.2)
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        line = refusal("osc", receiver.getsockname()[1], "--connect", endpoint)
    assert "--stream one of generated, generated-depth" in line


def test_contact_comes_from_the_picture(data):
    def mean_contact(name):
        with Tracker(backend="cpu") as tracker:
            frames = zip(range(30), open_source(data / name).frames(), strict=False)
            bodies = [json.dumps(tracker.process(frame).to_dict()) for _, frame in frames]
        return np.mean([hand["contact"] for body in bodies for hand in json.loads(body)["hands"]])

    assert mean_contact("chores/sweeping.mp4") > 0.65
    assert mean_contact("signing/yes.mkv") < 0.35


def test_a_panned_picture_of_free_hands_is_not_contact(scene):
    picture = scene.color(0.0)[0]
    with Tracker(backend="cpu") as tracker:
        results = [tracker.process(np.roll(picture, 3 * step, axis=1)) for step in range(-10, 10)]
    contacts = [hand.contact for result in results for hand in result.hands]
    assert len(contacts) == 40 and max(contacts) < 0.35

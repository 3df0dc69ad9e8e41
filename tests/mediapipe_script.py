"""A MediaPipe program. The test runs it as it is, and with its imports changed.

Usage: mediapipe_script.py TASK_FILE VIDEO...
"""

import json
import sys
import threading

import cv2
import mediapipe as mp
from mediapipe import solutions
from mediapipe.framework.formats import landmark_pb2
from mediapipe.python.solutions.hands import HandLandmark
from mediapipe.tasks import python
from mediapipe.tasks.python import vision

found = {}


def note(api, label, index, landmarks, world):
    """Keep a hand under its API, clip and frame, with how many pixels its drawing takes."""
    drawn, proto = rgb.copy(), landmark_pb2.NormalizedLandmarkList()
    proto.landmark.extend(landmark_pb2.NormalizedLandmark(x=p.x, y=p.y, z=p.z) for p in landmarks)
    solutions.drawing_utils.draw_landmarks(
        drawn,
        proto,
        solutions.hands.HAND_CONNECTIONS,
        solutions.drawing_styles.get_default_hand_landmarks_style(),
        solutions.drawing_styles.get_default_hand_connections_style(),
    )
    hand = {
        "side": [label, index],
        "landmarks": [(p.x, p.y, p.z) for p in landmarks],
        "world": [(p.x, p.y, p.z) for p in world],
        "tip": landmarks[HandLandmark.INDEX_FINGER_TIP].y,
        "drawn": int((drawn != rgb).any(axis=2).sum()),
    }
    found.setdefault(api, {}).setdefault(f"{clip} {number}", []).append(hand)


def note_solution(api, results):
    for i, landmarks in enumerate(results.multi_hand_landmarks or ()):
        side, world = results.multi_handedness[i], results.multi_hand_world_landmarks[i]
        best = side.classification[0]
        note(api, best.label, best.index, landmarks.landmark, world.landmark)


def note_task(api, result):
    for i, [side] in enumerate(result.handedness):
        world = result.hand_world_landmarks[i]
        note(api, side.category_name, side.index, result.hand_landmarks[i], world)


def on_result(result, image, timestamp_ms):
    note_task("live", result)
    answered.release()


def landmarker(mode, **more):
    base = python.BaseOptions(model_asset_path=sys.argv[1])
    options = vision.HandLandmarkerOptions(base, running_mode=mode, num_hands=2, **more)
    return vision.HandLandmarker.create_from_options(options)


answered = threading.Semaphore(0)
for clip in sys.argv[2:]:
    with (
        mp.solutions.hands.Hands(min_detection_confidence=0.5) as hands,
        mp.solutions.hands.Hands(static_image_mode=True, model_complexity=0) as stills,
        landmarker(vision.RunningMode.VIDEO) as in_video,
        landmarker(vision.RunningMode.IMAGE) as in_image,
        landmarker(vision.RunningMode.LIVE_STREAM, result_callback=on_result) as live,
    ):
        video = cv2.VideoCapture(clip)
        frames = [cv2.cvtColor(video.read()[1], cv2.COLOR_BGR2RGB) for _ in range(36)][24:]
        for number, rgb in enumerate(frames):
            image = mp.Image(image_format=mp.ImageFormat.SRGB, data=rgb)
            note_solution("solutions", hands.process(rgb))
            note_task("video", in_video.detect_for_video(image, 33 * number))
            live.detect_async(image, 33 * number)
            assert answered.acquire(timeout=100)
            if number % 4 == 0:
                note_solution("stills", stills.process(rgb))
                turned = mp.Image(mp.ImageFormat.SRGB, cv2.rotate(rgb, cv2.ROTATE_90_CLOCKWISE))
                upright = vision.ImageProcessingOptions(rotation_degrees=-90)
                note_task("turned image", in_image.detect(turned, upright))
        assert hands.process(0 * rgb).multi_hand_landmarks is None

lines = [
    sorted(solutions.hands.HAND_CONNECTIONS),
    sorted((each.start, each.end) for each in vision.HandLandmarksConnections.HAND_CONNECTIONS),
]
print(json.dumps([found, lines]))

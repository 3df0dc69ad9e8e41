"""A MediaPipe program, to be run with either library: mediapipe_script.py LIBRARY VIDEO [TASK]"""

import importlib
import json
import sys

import cv2

mp = importlib.import_module(sys.argv[1])
landmark_pb2 = importlib.import_module(f"{sys.argv[1]}.framework.formats.landmark_pb2")
vision = mp.tasks.vision

video = cv2.VideoCapture(sys.argv[2])
frames = [cv2.cvtColor(video.read()[1], cv2.COLOR_BGR2RGB) for _ in range(40)][20:]
found = {"solutions": [], "tasks": []}


def note(api, label, index, landmarks, world, rgb):
    drawn, proto = rgb.copy(), landmark_pb2.NormalizedLandmarkList()
    proto.landmark.extend(landmark_pb2.NormalizedLandmark(x=p.x, y=p.y, z=p.z) for p in landmarks)
    styles = mp.solutions.drawing_styles
    mp.solutions.drawing_utils.draw_landmarks(
        drawn,
        proto,
        mp.solutions.hands.HAND_CONNECTIONS,
        styles.get_default_hand_landmarks_style(),
        styles.get_default_hand_connections_style(),
    )
    points = [[(p.x, p.y, p.z) for p in each] for each in (landmarks, world)]
    tip = landmarks[mp.solutions.hands.HandLandmark.INDEX_FINGER_TIP]
    found[api].append([label, index, *points, tip.y, int((drawn != rgb).any(axis=2).sum())])


with mp.solutions.hands.Hands(max_num_hands=2, min_detection_confidence=0.5) as hands:
    assert hands.process(0 * frames[0]).multi_hand_landmarks is None
    for rgb in frames:
        results = hands.process(rgb)
        parts = (
            results.multi_hand_landmarks or [],
            results.multi_hand_world_landmarks,
            results.multi_handedness,
        )
        for landmarks, world, side in zip(*parts, strict=True) if parts[0] else ():
            best = side.classification[0]
            note("solutions", best.label, best.index, landmarks.landmark, world.landmark, rgb)

base = mp.tasks.BaseOptions(model_asset_path=sys.argv[3])
options = vision.HandLandmarkerOptions(base, running_mode=vision.RunningMode.VIDEO, num_hands=2)
with vision.HandLandmarker.create_from_options(options) as landmarker:
    for index, rgb in enumerate(frames):
        image = mp.Image(image_format=mp.ImageFormat.SRGB, data=rgb)
        result = landmarker.detect_for_video(image, 33 * index)
        parts = result.hand_landmarks, result.hand_world_landmarks, result.handedness
        for landmarks, world, [side] in zip(*parts, strict=True):
            note("tasks", side.category_name, side.index, landmarks, world, rgb)
print(json.dumps(found | {"connections": sorted(mp.solutions.hands.HAND_CONNECTIONS)}))

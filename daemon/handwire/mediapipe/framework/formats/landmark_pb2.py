"""Plain classes with the fields of MediaPipe's messages."""

from handwire.mediapipe.landmarks import Landmark, LandmarkList

NormalizedLandmark, NormalizedLandmarkList = Landmark, LandmarkList

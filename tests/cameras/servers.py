"""Network cameras on loopback."""

import base64
import contextlib
import itertools
import socket
import subprocess
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import msgpack
import zmq

from helpers import eventually, free_port

PASSWORD = "hunter2"
MEDIAMTX = """
logLevel: error
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: me, pass: {password}, permissions: [{{action: publish}}, {{action: read}}]}}
paths: {{cam: {{}}}}
"""


class Camera:
    """Sends `image` 30 times a second between `plug` and `unplug`, unless it `is_stalled`."""

    def __init__(self, image):
        self.image, self.port, self.is_stalled = image, free_port(), False
        self._thread = None

    def plug(self):
        self._stop, ready = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=(ready,), daemon=True)
        self._thread.start()
        assert ready.wait(30)

    def unplug(self):
        if self._thread:
            self._stop.set()
            self._thread.join()
            self._thread = None

    def _ticks(self):
        stop, started_s = self._stop, time.monotonic()
        for index in itertools.count():
            if stop.wait(started_s + index / 30 - time.monotonic()):
                return
            if not self.is_stalled:
                yield index

    def _jpeg(self):
        return cv2.imencode(".jpg", self.image)[1].tobytes()


class RtspCamera(Camera):
    def __init__(self, image, folder):
        super().__init__(image)
        self.source = f"rtsp://me:{PASSWORD}@127.0.0.1:{self.port}/cam"
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(MEDIAMTX.format(port=self.port, password=PASSWORD))

    def _is_listening(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def _run(self, ready):
        with subprocess.Popen(["mediamtx", self._settings], cwd=self._settings.parent) as server:
            self.server = server
            try:
                eventually(self._is_listening)
                with av.open(self.source, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
                    options = {"preset": "ultrafast", "tune": "zerolatency", "g": "15"}
                    track = output.add_stream("libx264", 30, options)
                    track.cctx.height, track.cctx.width = self.image.shape[:2]
                    for index in self._ticks():
                        frame = av.VideoFrame.from_ndarray(self.image, "bgr24")
                        frame.pts, frame.time_base = index, Fraction(1, 30)
                        output.mux(track.encode(frame))
                        ready.set()
            finally:
                server.kill()


class MjpegCamera(Camera):
    damaged_every = 0

    def __init__(self, image, tls=None):
        super().__init__(image)
        self._tls = tls
        self.source = (
            f"http{'s' * bool(tls)}://me:{PASSWORD}@localhost:{self.port}/live?k={PASSWORD}"
        )

    def _run(self, ready):
        camera, secret = self, base64.b64encode(f"me:{PASSWORD}".encode()).decode()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                is_known = self.headers["Authorization"] == f"Basic {secret}"
                self.send_response(200 if is_known else 401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with contextlib.suppress(OSError):
                    for index in camera._ticks() if is_known else ():
                        is_damaged = camera.damaged_every and index % camera.damaged_every == 3
                        jpeg = b"junk" * 99 if is_damaged else camera._jpeg()
                        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                        self.wfile.write(head.encode() + b"\r\n\r\n" + jpeg + b"\r\n")

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", self.port), Handler) as server:
            if self._tls:
                server.socket = self._tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            ready.set()
            self._stop.wait()
            server.shutdown()


class PupilCamera(Camera):
    """Pupil Remote's port stays; the port of the frames is new at each launch."""

    layout = "jpeg"

    def __init__(self, image):
        super().__init__(image)
        self.source, self.commands = f"pupil:{self.port}", set()

    def _pixels(self):
        luma, red, blue = cv2.split(cv2.cvtColor(self.image, cv2.COLOR_BGR2YCrCb))
        planes = {"bgr": [self.image], "gray": [luma], "yuv": [luma, blue[:, ::2], red[:, ::2]]}
        return b"".join(each.tobytes() for each in planes.get(self.layout, [])) or self._jpeg()

    def _run(self, ready):
        with zmq.Context() as context, context.socket(zmq.REP) as remote:
            remote.linger = 0
            remote.bind(f"tcp://127.0.0.1:{self.port}")
            with context.socket(zmq.PUB) as frames:
                frames.linger, port = 0, frames.bind_to_random_port("tcp://127.0.0.1")
                ready.set()
                for index in itertools.takewhile(
                    lambda _: not self._stop.is_set(), itertools.count()
                ):
                    if remote.poll(33):
                        self.commands.add(remote.recv())
                        remote.send(str(port).encode())
                    height, width = self.image.shape[:2]
                    header = {"width": width, "height": height, "index": index}
                    header |= {"timestamp": 5000 + index / 30, "format": self.layout}
                    if not self.is_stalled:
                        frames.send_multipart(
                            [b"frame.world", msgpack.packb(header), self._pixels()]
                        )

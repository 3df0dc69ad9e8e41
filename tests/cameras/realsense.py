import time

import pyrealsense2 as rs


def record_software_device(
    path, pairs, camera, unit_mm, serial="123", gap_s=0.002, color_camera=None
):
    """Writes a .db3 of (BGR, depth in mm) pairs at 30 a second, through the SDK's own recorder."""
    device, sensors = rs.software_device(), []
    device.register_info(rs.camera_info.serial_number, serial)
    for kind, layout, depth, image, intrinsics in (
        (rs.stream.depth, rs.format.z16, 2, pairs[0][1], camera),
        (rs.stream.color, rs.format.rgb8, 3, pairs[0][0], color_camera or camera),
    ):
        lens = rs.intrinsics()
        lens.height, lens.width = image.shape[:2]
        lens.fx, lens.fy, lens.ppx, lens.ppy = intrinsics
        stream = rs.video_stream()
        stream.type, stream.fmt, stream.bpp, stream.fps, stream.uid = kind, layout, depth, 30, depth
        stream.width, stream.height, stream.intrinsics = lens.width, lens.height, lens
        sensor = device.add_sensor(kind.name)
        sensors.append((sensor, sensor.add_video_stream(stream, True), depth))
    sensors[0][0].add_read_only_option(rs.option.depth_units, unit_mm / 1000)
    same_place = rs.extrinsics()
    same_place.rotation, same_place.translation = [1, 0, 0, 0, 1, 0, 0, 0, 1], [0, 0, 0]
    sensors[0][1].register_extrinsics_to(sensors[1][1], same_place)
    recorder = rs.recorder(str(path), device)
    for sensor, profile, _ in sensors:
        sensor.open(profile)
        sensor.start(lambda frame: None)
    for index, (bgr, depth_mm) in enumerate(pairs):
        images = (depth_mm * round(1 / unit_mm), bgr[..., ::-1].copy())
        for (sensor, profile, depth), image in zip(sensors, images, strict=True):
            frame = rs.software_video_frame()
            frame.pixels, frame.bpp, frame.stride = image, depth, depth * image.shape[1]
            frame.timestamp, frame.frame_number = 1000 + index * 1000 / 30, index + 1
            frame.profile, frame.depth_units = profile.as_video_stream_profile(), unit_mm / 1000
            frame.domain = rs.timestamp_domain.hardware_clock
            sensor.on_video_frame(frame)
        time.sleep(gap_s)
    for sensor, *_ in sensors:
        sensor.stop()
        sensor.close()
    del recorder
    return path

"""A Raspberry Pi camera, through picamera2."""

import time

from onboard.capture.drivers import CameraError, Shot, Shots
from onboard.capture.settings import CameraSettings


def shots(settings: CameraSettings) -> Shots:
    try:
        from picamera2 import MappedArray, Picamera2
    except (ImportError, ValueError) as error:  # ValueError: built for another numpy.
        raise CameraError(
            f"picamera2 does not load ({error}). On Raspberry Pi OS, run "
            "`sudo apt install python3-picamera2` and then `sudo make install`."
        ) from error
    if settings.number >= len(Picamera2.global_camera_info()):
        raise CameraError("not found. Check its ribbon cable with `rpicam-hello --list-cameras`.")
    with Picamera2(settings.number) as camera:
        # Left to itself, libcamera picks a mode by the output size, and small modes are crops.
        sensor_size = settings.sensor_size or camera.sensor_resolution
        period_us = round(1e6 / settings.fps)
        camera.configure(
            camera.create_video_configuration(
                # libcamera names formats from the far end: these bytes come as B, G, R.
                main={"format": "RGB888", "size": (settings.width, settings.height)},
                sensor={"output_size": sensor_size},
                controls={"FrameDurationLimits": (period_us, period_us)},
                buffer_count=4,
                queue=False,
            )
        )
        mode = tuple(camera.camera_configuration()["sensor"]["output_size"])
        if mode != tuple(sensor_size):
            raise CameraError(
                f"it has no {sensor_size[0]}x{sensor_size[1]} sensor mode; the nearest is "
                f"{mode[0]}x{mode[1]}. Set camera.sensor_size, and calibrate in that mode."
            )
        camera.start()
        while True:
            with camera.captured_request() as request:
                arrived_s = time.monotonic()
                metadata = request.get_metadata()
                # The sensor's stamp marks the end of the first row's exposure.
                stamp_s = metadata["SensorTimestamp"] / 1e9 - metadata["ExposureTime"] / 2e6
                with MappedArray(request, "main", write=False) as mapped:
                    yield Shot(mapped.array, arrived_s, stamp_s, claims_our_clock=True)

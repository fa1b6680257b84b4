"""Stands in for the library, with its signatures, and misbehaves as the file FAKE_CAMERA says."""

import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SCRIPT = Path(os.environ["FAKE_CAMERA"])
MODES = [(1536, 864), (2304, 1296), (4608, 2592)]
EXPOSURE_US = 8000
READOUT_S = 0.02


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # As in a call that never returns to Python.
    time.sleep(600)


class Picamera2:
    sensor_modes = (  # Camera Module 3's.
        {"size": MODES[0], "fps": 120.13, "crop_limits": (768, 432, 3072, 1728)},
        {"size": MODES[1], "fps": 56.03, "crop_limits": (0, 0, 4608, 2592)},
        {"size": MODES[2], "fps": 14.35, "crop_limits": (0, 0, 4608, 2592)},
    )

    @staticmethod
    def global_camera_info():
        with SCRIPT.with_name("openings").open("a") as openings:
            print(os.getpid(), file=openings)
        return [] if SCRIPT.read_text() == "absent" else [{"Num": 0}]

    def __init__(self, camera_num=0):
        self.rng = np.random.default_rng()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if SCRIPT.read_text() == "hang":
            hang()

    def create_video_configuration(self, main, buffer_count, controls, queue, sensor):
        assert main["format"] == "RGB888"
        return {"main": main, "controls": controls, "sensor": sensor}

    def configure(self, camera_config):
        wanted = camera_config["sensor"]["output_size"]
        mode = min(MODES, key=lambda mode: abs(mode[0] - wanted[0]))
        SCRIPT.with_name("mode").write_text(str(mode))
        self.config = camera_config | {"sensor": {"output_size": mode, "bit_depth": 10}}

    def camera_configuration(self):
        return self.config

    def start(self):
        self.array = None

    @contextmanager
    def captured_request(self, wait=None, flush=None):
        time.sleep(self.config["controls"]["FrameDurationLimits"][0] / 1e6)
        fault = SCRIPT.read_text()
        if fault == "hang":
            hang()
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault != "repeat" or self.array is None:
            width, height = (96, 96) if fault == "resize" else self.config["main"]["size"]
            self.array = self.rng.integers(0, 255, (height, width, 3), np.uint8)
        stamp_s = time.monotonic() - READOUT_S
        self.array[0, :8, 0] = 0 if fault == "repeat" else np.array([stamp_s]).view(np.uint8)
        metadata = {"SensorTimestamp": int(stamp_s * 1e9), "ExposureTime": EXPOSURE_US}
        yield SimpleNamespace(array=self.array, get_metadata=lambda: metadata)


@contextmanager
def MappedArray(request, stream, reshape=True, write=True):
    yield request

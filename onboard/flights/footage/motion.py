"""The camera's motion over the ground, as the video shows it and as the log has it.

A ray r to flat ground changes at the rate -G r, where G = [turn rate]× + velocity downᵀ / height.
The video gives G in the camera's axes and the log gives it in the carrier's (the airframe or the
gimbal).
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from onboard.flights.footage.relief import Relief
from onboard.flights.footage.telemetry import MAX_GAP_S, Telemetry
from onboard.flights.logs.log import Series
from onboard.geometry.frames import MOUNT_FROM_CAM, Floats, rotation_from_euler
from onboard.geometry.lens import Lens
from onboard.vision.camera_motion import CameraMotionEstimator
from onboard.vision.image import Image

RATE_HZ = 20.0
MIN_HEIGHT_M = 2.0
MIN_POINTS = 12


class PictureMotion:
    """The camera's motion G, measured between each pair of a video's frames."""

    def __init__(self, lens: Lens, shutter_s: float = 0.0) -> None:
        """`shutter_s` is how long the rows take to roll, from top to bottom."""
        self._lens = lens
        # Not lists of small arrays, each of which would pin the memory of a freed frame.
        self.time_s, self._rates = array("d"), array("d")
        self.relief = Relief()
        # G is compared by what it does to these rays, which leaves out its unknowable trace.
        ground, _ = _effects(lens, (0.2, 0.5, 0.8), (0.35, 0.6, 0.85))
        _, sizes, axes = np.linalg.svd(ground, full_matrices=False)
        self._weights = axes[:8].T * sizes[:8]
        # Lower rows show a later motion, which a homography takes for perspective.
        whole, rows = _effects(lens, *[np.linspace(0.07, 0.93, 7)] * 2)
        late_s = shutter_s * (rows - 0.5)
        self._from_change_s = (np.linalg.pinv(whole, 1e-9) @ (late_s[:, None] * whole)).T

    def weights(self, mount_deg: Sequence[float] | Floats) -> Floats:
        """Takes G in the carrier's axes to the eight numbers that `sampled` gives."""
        carrier_from_cam = rotation_from_euler(*np.radians(mount_deg)) @ MOUNT_FROM_CAM
        return np.kron(carrier_from_cam, carrier_from_cam) @ self._weights

    def watch(self, frames: Iterable[tuple[float, Image]], zoom: Series) -> Iterator[float]:
        """Adds a video's motion, and yields each frame's time. `zoom` is on its clock, or empty."""
        estimator, previous_s = CameraMotionEstimator(), None
        for time_s, image in frames:
            motion = estimator.update(image)
            if previous_s is not None:
                times_s = previous_s, time_s
                zooms = np.interp(times_s, zoom.time_s, zoom.values[:, 0]) if len(zoom) else (1, 1)
                background_px = motion.previous_px, motion.current_px
                self.add(*times_s, *background_px, tuple(zooms), motion.followed_px)
            previous_s = time_s
            yield time_s

    def add(
        self,
        from_s: float,
        to_s: float,
        from_px: np.ndarray,
        to_px: np.ndarray,
        zooms: tuple[float, ...] = (1, 1),
        followed_px: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """`followed_px` are all the points, if only those that fit one homography are given."""
        earlier, later = map(self._lens.zoomed, zooms)
        before, after, time_s = (
            earlier.rays_cam(from_px),
            later.rays_cam(to_px),
            (from_s + to_s) / 2,
        )
        ahead = np.minimum(before[:, 2], after[:, 2]) > 0.3
        rate = np.full((3, 3), np.nan)
        if ahead.sum() >= MIN_POINTS:
            flat = [rays[ahead, :2] / rays[ahead, 2:] for rays in (before, after)]
            change = cv2.findHomography(*flat)[0]
            if change is not None and (volume := np.linalg.det(change)) > 0.1:
                change /= np.cbrt(volume)
                rate = (np.linalg.inv(change) - change) / (2 * (to_s - from_s))
                from_px, to_px = followed_px or (from_px, to_px)
                fitted = earlier.rays_cam(from_px) @ change.T
                fitted /= np.linalg.norm(fitted, axis=1, keepdims=True)
                left_radps = (later.rays_cam(to_px) - fitted) / (to_s - from_s)
                self.relief.add(time_s, from_px / (later.width, later.height), fitted, left_radps)
        self.time_s.append(time_s)
        self._rates.extend(rate.flat)

    def sampled(self, smooth_s: float) -> Floats:
        """Weighted, at RATE_HZ from the first frame. NaN where the motion is unknown."""
        frame_s = np.median(np.diff(self.time_s))
        rates = smoothed(np.reshape(self._rates, (-1, 9)), smooth_s / frame_s)
        rates = (rates - np.gradient(rates, frame_s, axis=0) @ self._from_change_s) @ self._weights
        wanted_s = np.arange(0, self.time_s[-1], 1 / RATE_HZ)
        return Series(np.array(self.time_s), rates).at(wanted_s, MAX_GAP_S)


def _effects(lens: Lens, across: ArrayLike, down: ArrayLike) -> tuple[Floats, Floats]:
    """What each number of G does to the rays of a grid over the picture, and each one's row."""
    shares = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)
    rays = np.nan_to_num(lens.rays_cam(shares * (lens.width, lens.height)))
    sideways = np.eye(3) - rays[:, :, None] * rays[:, None, :]
    return np.einsum("nij,nk->nijk", sideways, rays).reshape(-1, 9), np.repeat(shares[:, 1], 3)


@lru_cache(maxsize=2)  # Each longer span of the video asks again, for the same two smoothings.
def log_motion(telemetry: Telemetry, smooth_s: float) -> tuple[Floats, Floats, Floats]:
    """Times, and the two terms of G in the carrier's axes, each flattened to nine numbers."""
    angles, motion = telemetry.pointing, telemetry.motion
    time_s = np.arange(angles.time_s[0], angles.time_s[-1] + 2 / RATE_HZ, 1 / RATE_HZ)
    euler_rad = np.unwrap(angles.values[:, 2::-1], axis=0)
    if angles.rate_hz > RATE_HZ:  # So that every sample counts against the noise.
        euler_rad = gaussian_filter1d(euler_rad, 0.5 * angles.rate_hz / RATE_HZ, axis=0)
    before, now, after = (
        Rotation.from_euler(
            "ZYX", np.column_stack([np.interp(at_s, angles.time_s, axis) for axis in euler_rad.T])
        )
        for at_s in (time_s - 0.5 / RATE_HZ, time_s, time_s + 0.5 / RATE_HZ)
    )
    turn_radps = (before.inv() * after).as_rotvec() * RATE_HZ
    turn_radps[np.isnan(angles.at(time_s, MAX_GAP_S)[:, 0])] = np.nan
    turning = np.cross(np.eye(3), turn_radps[:, None, :])

    state = motion.at(time_s, MAX_GAP_S)
    height_m = heights_m(telemetry, time_s, state)
    ned_from_carrier = now.as_matrix()
    velocity_mps = np.einsum("nij,ni->nj", ned_from_carrier, state[:, 3:])
    down_over_height = ned_from_carrier[:, 2] / np.maximum(height_m, MIN_HEIGHT_M)[:, None]
    travelling = velocity_mps[:, :, None] * down_over_height[:, None, :]
    terms = (smoothed(term.reshape(-1, 9), smooth_s * RATE_HZ) for term in (turning, travelling))
    return time_s, *terms  # type: ignore[return-value]


def heights_m(telemetry: Telemetry, time_s: Floats, state: Floats) -> Floats:
    """Above the ground beneath, which is looked up once a second. `state` is at RATE_HZ."""
    ground_down_m = [
        telemetry.ground.down_m(north_m, east_m)
        for north_m, east_m in np.nan_to_num(state[:: int(RATE_HZ), :2]).tolist()
    ]
    return np.interp(time_s, time_s[:: int(RATE_HZ)], np.array(ground_down_m, float)) - state[:, 2]


def smoothed(rows: Floats, sigma: float, least_share: float = 0.9) -> Floats:
    """A Gaussian blur. NaN near the ends and gaps, where it would lean to one side in time."""
    known = np.isfinite(rows).all(axis=1, keepdims=True)
    share = gaussian_filter1d(known.astype(float), sigma, axis=0, mode="constant")
    blurred = gaussian_filter1d(np.where(known, rows, 0), sigma, axis=0, mode="constant")
    return blurred / np.where(share > least_share, share, np.nan)

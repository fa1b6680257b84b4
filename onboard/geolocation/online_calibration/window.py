"""A run of frames, and the measurements that it gives the calibration filter.

The unknowns are the state's error at the start of the window, the process noise that it gains
in the window, and a shift of each band of rows, rightward and downward. Over water those two are
the band's waves' velocity instead, north and east, since farther rows show longer, faster waves.
"""

from math import hypot, sqrt
from typing import Any, NamedTuple

import numpy as np

from onboard.geolocation.online_calibration.adaptive_noise import Rows
from onboard.geolocation.online_calibration.egomotion import (
    BANDS,
    BY_DRIFT,
    BY_INVERSE_RANGE,
    COUNT,
    INVERSE_RANGE,
    RAY,
    RESIDUAL,
    Cells,
    Pair,
)
from onboard.geolocation.online_calibration.state_model import (
    ATTITUDE,
    CLUTTER,
    DELAY,
    GROUND,
    HEADING,
    LENS,
    READOUT,
    SIZE,
    SLOPE,
    VELOCITY,
    EkfSettings,
    Noise,
    attitude_jacobian,
)
from onboard.geometry.frames import Floats, Mat3, Vec3

ERROR, GAINED, UNKNOWNS = slice(0, SIZE), slice(SIZE, 2 * SIZE), 2 * SIZE + 2 * BANDS
DRIFT = slice(SIZE + ATTITUDE.start, SIZE + ATTITUDE.stop)
TALL_EXCESS = 0.4  # A tree's or a roof's mean excess of inverse range, as a share.
UNEVEN_SHARE = 0.5  # A Brownian bridge's mean variance, 1/6, and thrice that as frames share it.
FARTHEST_HEIGHTS = 6.0  # Points beyond this range are taken to be at it.


class Sample(NamedTuple):
    """One frame of a window. Vectors are north-east-down."""

    dt_s: float
    turn_rad: Vec3  # The picture's, since the frame before.
    innovation_rad: Vec3  # From the picture's attitude to the telemetry's.
    ned_from_carrier: Mat3
    heading_rad: float
    velocity_mps: Vec3
    rate_radps: Vec3  # As the shutter was allowed for.


class Depths(NamedTuple):
    """The mean point of each cell that has any."""

    rays_ned: Floats
    inverse_ranges: Floats  # As the state predicted them.
    parallax: Floats  # Radians of summed flow, for a unit of inverse range.


def above_noise(vectors: Floats, least: float) -> Floats:
    """Shrunk to nothing where they are shorter than this."""
    squares = (vectors**2).sum(axis=-1, keepdims=True)
    return vectors * (1 - least**2 / np.maximum(squares, least**2))


class Window:
    """Collects frames, and stacks their measurements."""

    def __init__(self, settings: EkfSettings, *, lens_known: bool) -> None:
        self._settings = settings
        self._lens_share = 0.0 if lens_known else settings.rough_lens_misfit_share
        # Through a rough lens, far points that count for less let the clutter creep up.
        self._repeats = settings.relief_repeats if lens_known else 0.0
        self.cells = Cells.empty()
        self.samples: list[Sample] = []
        self.duration_s = 0.0
        self.moving = False  # Fast enough to show parallax. Set by `rows`,
        self.shown = np.ones(SIZE)  # as is the share of its correction that each state may take.

    @property
    def full(self) -> bool:
        settings, samples = self._settings, self.samples
        enough = len(samples) >= settings.least_window_frames
        return enough and self.duration_s + samples[-1].dt_s / 2 > settings.window_s

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        self.duration_s += sample.dt_s

    def rows(
        self,
        pair: Pair,
        process_noise: Floats,
        *,
        clutter: float,
        shake: float,
        airborne: bool,
        water: bool,
    ) -> tuple[Rows, Depths]:
        """`pair` is the newest, and `shake` the scale of `Noise.ROW`. Depths' rows come first."""
        settings, duration_s = self._settings, self.duration_s
        columns: list[Any] = [np.array(column) for column in zip(*self.samples, strict=True)]
        frames = Sample(*columns)
        speed_mps = hypot(*frames.velocity_mps.mean(axis=0).tolist())
        turn_rad = hypot(*frames.turn_rad.sum(axis=0).tolist())
        self.moving = airborne and speed_mps > settings.least_speed_mps
        self.shown = settings.shown(speed_mps, turn_rad)
        flow, depths = self._flow_rows(frames, pair, clutter, water)
        if not self.moving:
            for start in (0, SIZE):
                unseen = flow.jacobian[:, start : start + SIZE]
                unseen[:, CLUTTER] = unseen[:, GROUND] = unseen[:, SLOPE] = 0
                unseen[:, LENS] *= self.shown[LENS]
            flow.jacobian[:, ATTITUDE] = 0

        priors = np.zeros((UNKNOWNS - SIZE, len(Noise)))
        priors[:SIZE] = process_noise
        drift_radps = hypot(settings.drift_radps, settings.drift_share * speed_mps * pair.plane[2])
        priors[ATTITUDE, Noise.DRIFT] = (drift_radps * duration_s) ** 2
        priors[ATTITUDE, Noise.DRIFT] += (settings.turn_share * turn_rad) ** 2
        tilted_rad = hypot(*frames.turn_rad.sum(axis=0)[:2].tolist())
        priors[HEADING, Noise.SWING] = (settings.swing_share * tilted_rad) ** 2
        row_rad2 = (settings.row_sigma_widths * pair.width_rad) ** 2
        if water:
            priors[SIZE:, Noise.FIXED] = settings.wave_sigma_mps**2
        else:
            priors[SIZE:, Noise.ROW] = row_rad2
        unknown = Rows(np.zeros(len(priors)), np.eye(UNKNOWNS)[SIZE:], priors, np.empty(0))
        parts = zip(
            flow,
            self._attitude_rows(frames, priors[HEADING, Noise.SWING], sqrt(shake * row_rad2)),
            unknown,
            strict=True,
        )
        return Rows(*map(np.concatenate, parts)), depths

    def _attitude_rows(self, frames: Sample, swing_rad2: float, shake_rad: float) -> Rows:
        """The rate is a central difference, whose noise is not that of the frame's own attitude.

        A causal one would share the frame's vibration with its innovation, and bias the delay.
        """
        settings, dts_s = self._settings, np.asarray(frames.dt_s)
        rates = (frames.turn_rad[:-1] + frames.turn_rad[1:]) / (dts_s[:-1] + dts_s[1:])[:, None]
        clear = above_noise(rates, hypot(settings.least_rate_radps, shake_rad / dts_s.mean()))
        by_state = -np.array(
            [
                attitude_jacobian(sample.ned_from_carrier, sample.heading_rad, rate)
                for sample, rate in zip(self.samples[:-1], clear, strict=True)
            ]
        )
        by_state[..., ATTITUDE] = np.eye(3)
        jacobian = np.zeros((len(rates), 3, UNKNOWNS))
        jacobian[..., ERROR] = by_state
        jacobian[..., GAINED] = by_state * (dts_s[:-1].cumsum() / self.duration_s)[:, None, None]
        components = np.zeros((rates.size, len(Noise)))
        components[2::3, Noise.SWING] = UNEVEN_SHARE * swing_rad2  # It does not come evenly.
        components[:, Noise.ATTITUDE] = settings.attitude_sigma_rad**2
        components[:, Noise.ATTITUDE] += (settings.timing_sigma_s * rates.ravel()) ** 2
        innovations = frames.innovation_rad[:-1].ravel()
        return Rows(innovations, jacobian.reshape(-1, UNKNOWNS), components, np.empty(0))

    def _flow_rows(
        self, frames: Sample, pair: Pair, clutter: float, water: bool
    ) -> tuple[Rows, Depths]:
        """Each cell's flow along its epipolar line, and then each one's across it."""
        settings, duration_s = self._settings, self.duration_s
        used = np.flatnonzero(self.cells.points[:, COUNT])
        flow, points, bands = self.cells.flow[used], self.cells.points[used], used // BANDS
        counts, each = points[:, COUNT], np.arange(len(used))
        steps_s = duration_s - self.samples[0].dt_s
        acceleration_mps2 = (frames.velocity_mps[-1] - frames.velocity_mps[0]) / steps_s
        acceleration_mps2 = above_noise(acceleration_mps2, settings.least_acceleration_mps2)
        flow[..., DELAY] = -flow[..., VELOCITY] @ acceleration_mps2
        spin_up = frames.rate_radps[-1] - frames.rate_radps[0]
        spin_up = above_noise(spin_up, settings.least_rate_change_radps) / steps_s
        flow[..., READOUT] = flow[..., BY_DRIFT] @ spin_up * ((bands[:, None] + 0.5) / BANDS - 0.5)

        table = np.zeros((len(used), 2, UNKNOWNS + 1))
        table[..., ERROR] = table[..., GAINED] = flow[..., :SIZE]
        table[..., DRIFT] = flow[..., BY_DRIFT] / duration_s
        for side in range(2):
            column = GAINED.stop + 2 * bands + side
            if water:
                table[each, :, column] = flow[..., VELOCITY.start + side]
            else:
                table[each, side, column] = counts / len(self.samples)
        table[..., -1] = flow[..., RESIDUAL]
        x, y = (flow[..., BY_INVERSE_RANGE] + 1e-12).T
        parallax = np.hypot(x, y)
        x, y = (x / parallax)[:, None], (y / parallax)[:, None]
        table = np.concatenate(
            (x * table[:, 0] + y * table[:, 1], x * table[:, 1] - y * table[:, 0])
        )

        rays, inverse_ranges = points[:, RAY] / counts[:, None], points[:, INVERSE_RANGE] / counts
        inverse_ranges -= clutter * pair.plane[2] * (rays[:, :2] @ pair.ned_from_cam[:2, 2])
        bounded = np.maximum(inverse_ranges, pair.plane[2] / FARTHEST_HEIGHTS)
        from_anchor_m = rays[:, :2] / bounded[:, None] + pair.from_anchor_m[:2]
        relief_m2 = settings.relief_m2(np.hypot(*from_anchor_m.T))
        components = np.zeros((2, len(used), len(Noise)))
        components[..., Noise.POINT] = counts * (settings.point_sigma_widths * pair.width_rad) ** 2
        components[0, :, Noise.RELIEF] = relief_m2 * (parallax * bounded * pair.plane[2]) ** 2
        lasting = self._repeats * components[0, :, Noise.RELIEF]
        misfit = hypot(settings.misfit_share / pair.width_rad, self._lens_share)
        turned_rad = hypot(*frames.turn_rad.sum(axis=0).tolist()) * counts / len(self.samples)
        components[..., Noise.FIXED] = (misfit * (parallax * bounded + turned_rad)) ** 2
        tall = TALL_EXCESS * parallax * np.maximum(bounded, pair.plane[2] / 2)
        rows = Rows(table[:, -1], table[:, :-1], components.reshape(-1, len(Noise)), tall, lasting)
        return rows, Depths(rays, inverse_ranges, parallax)

"""Finds where a video starts in a log, and how its camera is mounted, from how the picture moves.

A ray r to flat ground changes at the rate -G r, where G = [turn rate]× + velocity downᵀ / height.
The video gives G in the camera's axes and the log gives it in the carrier's (the airframe or the
gimbal). Cross-correlation slides one along the other, and least squares then polishes the offset
together with the rotation between the two sets of axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d
from scipy.optimize import least_squares
from scipy.signal import fftconvolve
from scipy.spatial.transform import Rotation

from onboard.flights.footage.telemetry import MAX_GAP_S, Telemetry
from onboard.geometry.frames import MOUNT_FROM_CAM, Floats, rotation_from_euler
from onboard.geometry.lens import Lens

RATE_HZ = 20.0
# A gust shows in a fixed camera at once, but a gimbal leaves only slow motion above the noise.
SMOOTHINGS_S = (0.12, 0.4)
TREND_RATIO = 12  # What is this much slower says little of time, and suffers from a wrong height.
MIN_OVERLAP_S = 3.0
MIN_HEIGHT_M = 2.0
MIN_POINTS = 12
RIVAL_APART_S = 1.0
SURE_MARGIN = 2.0  # The best other match must leave this much more unexplained.
SURE_EXPLAINED = 0.4
PITCHES_DEG = (0, -15, -30, -45, -60, -75, -90)
MOUNT_PRIOR_DEG = (4.0, 30.0, 4.0)

Angles = tuple[float, float, float]  # Roll, pitch and yaw, in degrees.


@dataclass(frozen=True)
class Alignment:
    offset_s: float  # The log's time when the video's first frame was exposed.
    offset_sigma_s: float
    explained: float  # The share of the picture's quick motion that the log accounts for.
    margin: float
    mount_deg: Angles
    mount_sigma_deg: float

    @property
    def is_sure(self) -> bool:
        return self.explained >= SURE_EXPLAINED and self.margin >= SURE_MARGIN


class PictureMotion:
    """G for each pair of frames."""

    def __init__(self, lens: Lens) -> None:
        self._lens = lens
        self.time_s: list[float] = []
        self._rates: list[Floats] = []
        # G is compared by what it does to these rays, which leaves out its unknowable trace.
        shares = np.stack(np.meshgrid((0.2, 0.5, 0.8), (0.35, 0.6, 0.85)), axis=-1).reshape(-1, 2)
        rays = lens.rays_cam(shares * (lens.width, lens.height))
        across = np.eye(3) - rays[:, :, None] * rays[:, None, :]
        effects = np.einsum("nij,nk->nijk", across, rays).reshape(-1, 9)
        self.weights = np.linalg.qr(np.nan_to_num(effects))[1]

    def add(self, from_s: float, to_s: float, from_px: np.ndarray, to_px: np.ndarray) -> None:
        before, after = self._lens.rays_cam(from_px), self._lens.rays_cam(to_px)
        ahead = np.minimum(before[:, 2], after[:, 2]) > 0.3
        rate = np.full((3, 3), np.nan)
        if ahead.sum() >= MIN_POINTS:
            flat = [rays[ahead, :2] / rays[ahead, 2:] for rays in (before, after)]
            change = cv2.findHomography(*flat)[0]
            if change is not None and (volume := np.linalg.det(change)) > 0.1:
                change /= np.cbrt(volume)
                rate = (np.linalg.inv(change) - change) / (2 * (to_s - from_s))
        self.time_s.append((from_s + to_s) / 2)
        self._rates.append(rate)

    def sampled(self, smooth_s: float) -> Floats:
        """Weighted, at RATE_HZ from the first frame. NaN where the motion is unknown."""
        rates = np.reshape(self._rates, (-1, 9)) @ self.weights.T
        rates = _smoothed(rates, smooth_s / np.median(np.diff(self.time_s)))
        return _at(np.arange(0, self.time_s[-1], 1 / RATE_HZ), np.array(self.time_s), rates)


def align(
    picture: PictureMotion, telemetry: Telemetry, mount_deg: Angles | None, offset_s: float | None
) -> Alignment | None:
    """Find what is not given. None if the video and the log never overlap for long enough."""
    if len(picture.time_s) < MIN_POINTS or len(telemetry.pointing) < 2:
        return None
    smoothings_s = {max(each, 0.5 / telemetry.pointing.rate_hz) for each in SMOOTHINGS_S}
    tries = (_align(picture, telemetry, mount_deg, offset_s, each) for each in sorted(smoothings_s))
    found = [each for each in tries if each]
    if sure := [each for each in found if each.is_sure]:
        return min(sure, key=lambda each: each.offset_sigma_s)
    return max(
        found, key=lambda each: each.margin if offset_s is None else each.explained, default=None
    )


def _align(
    picture: PictureMotion,
    telemetry: Telemetry,
    mount_deg: Angles | None,
    offset_s: float | None,
    smooth_s: float,
) -> Alignment | None:
    seen = picture.sampled(smooth_s)
    log_s, turning, travelling = _log_motion(telemetry, smooth_s)
    quick_seen, quick_logged = _quick(seen, smooth_s), _quick(turning + travelling, smooth_s)
    offsets_s = log_s[0] + np.arange(1 - len(seen), len(log_s)) / RATE_HZ

    def weights(angles_deg: Sequence[float] | Floats) -> Floats:
        carrier_from_cam = rotation_from_euler(*np.radians(angles_deg)) @ MOUNT_FROM_CAM
        return np.kron(carrier_from_cam, carrier_from_cam) @ picture.weights.T

    guesses = [mount_deg] if mount_deg else [(0.0, float(pitch), 0.0) for pitch in PITCHES_DEG]
    misfits = np.array(
        [_misfits(quick_seen, quick_logged @ weights(each), smooth_s) for each in guesses]
    )
    if offset_s is not None:
        misfits[:, np.abs(offsets_s - offset_s) > 1 / RATE_HZ] = np.inf
    guess, best = np.unravel_index(misfits.argmin(), misfits.shape)
    if not np.isfinite(misfits[guess, best]):
        return None
    curve = misfits.min(axis=0)
    dips = curve == minimum_filter1d(curve, round(RIVAL_APART_S * RATE_HZ))
    rivals = curve[dips & (np.abs(offsets_s - offsets_s[best]) > RIVAL_APART_S)]

    video_s = np.arange(len(seen)) / RATE_HZ
    near = np.abs(log_s - offsets_s[best] - video_s[-1] / 2) < video_s[-1] / 2 + 2
    logged = np.hstack([turning, travelling])[near]

    def misses(unknowns: Floats) -> Floats:
        """The offset, the mount's angles, and how much nearer the ground is than the log says."""
        both = _at(video_s + unknowns[0], log_s[near], logged)
        return (both[:, :9] + unknowns[4] * both[:, 9:]) @ weights(unknowns[1:4]) - seen

    start = np.array([offsets_s[best] if offset_s is None else offset_s, *guesses[guess], 1.0])
    prior = np.array([0.3, *((1.5,) * 3 if mount_deg else MOUNT_PRIOR_DEG), 0.3])
    found, sigmas = start, prior
    for _ in range(2):  # The first fit shows how large an honest miss is.
        known = np.flatnonzero(np.isfinite(misses(found)).all(axis=1))
        if not len(known):
            return None
        # Misses are smooth in time, so there are far fewer independent ones than samples.
        alike = 8 * smooth_s * RATE_HZ
        noise = (np.sqrt(np.mean(misses(found)[known] ** 2)) + 1e-4) * np.sqrt(alike)

        def scaled(unknowns: Floats, known: np.ndarray = known, noise: float = noise) -> Floats:
            evidence = np.nan_to_num(misses(unknowns)[known]).ravel() / noise
            return np.concatenate([np.arcsinh(evidence * 2) / 2, (unknowns - start) / prior])

        fit = least_squares(scaled, found, x_scale=prior, max_nfev=20)
        found, sigmas = fit.x, np.sqrt(np.linalg.inv(fit.jac.T @ fit.jac).diagonal())
    # The fit takes the log's noise for detail to align by. Only what the picture shows is that.
    shown, fitted = (
        np.nanmean(np.diff(rows, axis=0) ** 2) for rows in (seen, seen + misses(found))
    )
    sigmas[0] *= max(np.sqrt(fitted / (shown + 1e-18)), 1)
    return Alignment(
        float(found[0]) if offset_s is None else offset_s,
        float(sigmas[0]),
        float(1 - misfits[guess, best]),
        float(rivals.min(initial=1.0) / max(misfits[guess, best], 1e-6)),
        (float(found[1]), float(found[2]), float(found[3])),
        float(sigmas[2]),
    )


def _log_motion(telemetry: Telemetry, smooth_s: float) -> tuple[Floats, Floats, Floats]:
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
    turn_radps[np.isnan(_at(time_s, angles.time_s, euler_rad[:, :1])[:, 0])] = np.nan
    turning = np.cross(np.eye(3), turn_radps[:, None, :])

    state = _at(time_s, motion.time_s, motion.values)
    seconds_s = time_s[:: int(RATE_HZ)]
    ground_down_m = [
        telemetry.ground.down_m(north_m, east_m)
        for north_m, east_m in np.nan_to_num(state[:: int(RATE_HZ), :2]).tolist()
    ]
    height_m = np.interp(time_s, seconds_s, np.array(ground_down_m, float)) - state[:, 2]
    ned_from_carrier = now.as_matrix()
    velocity_mps = np.einsum("nij,ni->nj", ned_from_carrier, state[:, 3:])
    nearness = ned_from_carrier[:, 2] / np.maximum(height_m, MIN_HEIGHT_M)[:, None]
    travelling = velocity_mps[:, :, None] * nearness[:, None, :]
    terms = (_smoothed(term.reshape(-1, 9), smooth_s * RATE_HZ) for term in (turning, travelling))
    return time_s, *terms  # type: ignore[return-value]


def _at(wanted_s: Floats, time_s: Floats, rows: Floats) -> Floats:
    """Interpolated rows; NaN beyond the ends and across gaps."""
    values = np.column_stack([np.interp(wanted_s, time_s, each, np.nan, np.nan) for each in rows.T])
    steps_s = np.diff(time_s, prepend=time_s[0], append=time_s[-1])
    values[steps_s[np.searchsorted(time_s, wanted_s)] > MAX_GAP_S] = np.nan
    return values


def _smoothed(rows: Floats, sigma: float, least_share: float = 0.9) -> Floats:
    """A Gaussian blur. NaN near the ends and gaps, where it would lean to one side in time."""
    known = np.isfinite(rows).all(axis=1, keepdims=True)
    share = gaussian_filter1d(known.astype(float), sigma, axis=0, mode="constant")
    blurred = gaussian_filter1d(np.where(known, rows, 0), sigma, axis=0, mode="constant")
    return blurred / np.where(share > least_share, share, np.nan)


def _quick(rows: Floats, smooth_s: float) -> Floats:
    return rows - _smoothed(rows, TREND_RATIO * smooth_s * RATE_HZ, least_share=0.1)


def _misfits(seen: Floats, logged: Floats, smooth_s: float) -> Floats:
    """For each offset, over the overlap: 0 for equal motions and 1 for unrelated ones."""

    def slid(log_rows: Floats, video_rows: Floats) -> Floats:
        return fftconvolve(log_rows, video_rows[::-1], axes=0).sum(axis=1)

    in_video, in_log = (np.isfinite(rows[:, :1]).astype(float) for rows in (seen, logged))
    seen, logged = np.nan_to_num(seen), np.nan_to_num(logged)
    energy = slid(in_log, (seen**2).sum(axis=1)[:, None])
    energy += slid((logged**2).sum(axis=1)[:, None], in_video)
    overlap = slid(in_log, in_video)
    # A short overlap can agree by luck, so it has to agree better.
    luck = np.minimum(TREND_RATIO * smooth_s * RATE_HZ / np.maximum(overlap, 1), 1)
    misfit = luck + (1 - luck) * (1 - 2 * slid(logged, seen) / np.maximum(energy, 1e-6))
    return np.where(overlap >= MIN_OVERLAP_S * RATE_HZ, misfit, np.inf)

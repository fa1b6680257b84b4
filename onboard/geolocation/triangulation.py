"""Places a standing subject by its bearings over time, where one ray does not meet the ground.

Seen from a camera displaced by b, a point at inverse range ρ along the newest ray is offset by

    y = y₀ + ρ (b⊥ − y b∥)

across that ray, which is linear in ρ (the inverse-depth form: Civera, Davison and Montiel, IEEE
Transactions on Robotics 24(5), 2008). Bearings cannot tell a standing subject from one that travels
steadily at another range, so its size is a second witness, and the radius holds both accounts.
"""

from collections import deque
from dataclasses import dataclass, replace
from math import radians
from typing import NamedTuple

import numpy as np

from onboard.geolocation.fix import Bearing
from onboard.geolocation.subject_filter import Subject
from onboard.geometry.frames import Floats, Vec3, vec3
from onboard.geometry.sight import USUAL_HEIGHT_M, radius_95_m


@dataclass(frozen=True, slots=True)
class TriangulationSettings:
    """Chosen by hand. Sigmas are standard deviations, and shares are of the range."""

    every_s: float = 0.2
    kept_s: float = 15.0
    least_bearings: int = 5
    least_parallax_rad: float = radians(2)
    least_cosine: float = 0.3  # Bearings that are farther round from the newest are left out.
    max_misfit_rad: float = radians(1)  # Beyond this, the subject is not standing.
    drift_sigma_rad: float = radians(0.5)  # Of the attitude, from the first bearing to the last.
    stroll_sigma_mps: float = 0.6  # On each axis. A walk is within the radius.
    lens_sigma_share: float = 0.08
    size_sigma_share: float = 0.25
    unseen_radius_mps2: float = 0.8
    loosest_share: float = 0.75


class _Fit(NamedTuple):
    reach_ned_m: Vec3  # From the newest camera.
    misfit_rad: float


class Triangulator:
    """One selection's bearings, and the place that they show."""

    def __init__(self, settings: TriangulationSettings = TriangulationSettings()) -> None:
        self.time_s = -np.inf  # Of the newest bearing.
        self._subject: Subject | None = None
        self._settings = settings
        self._bearings: deque[Bearing] = deque()

    def add(self, bearing: Bearing) -> None:
        settings, bearings = self._settings, self._bearings
        if bearing.time_s - self.time_s < settings.every_s:
            return
        bearings.append(bearing)
        while (
            bearing.time_s - bearings[0].time_s > settings.kept_s
            or bearing.ray_ned @ bearings[0].ray_ned < settings.least_cosine
        ):
            bearings.popleft()
        self.time_s = bearing.time_s
        self._subject = self._placed() if len(bearings) >= settings.least_bearings else None

    def at(self, time_s: float) -> Subject | None:
        """The radius grows from the newest bearing on, as the subject may have set off."""
        if (subject := self._subject) is None:
            return None
        grown_m = self._settings.unseen_radius_mps2 * (time_s - self.time_s) ** 2
        return replace(
            subject,
            error_m=subject.error_m + grown_m,
            relative_error_m=subject.relative_error_m + grown_m,
        )

    def _placed(self) -> Subject | None:
        settings, bearings, newest = self._settings, self._bearings, self._bearings[-1]
        rays = np.array([bearing.ray_ned for bearing in bearings])
        baselines_m = newest.camera_ned_m - [bearing.camera_ned_m for bearing in bearings]
        ages_s = np.array([[newest.time_s - bearing.time_s] for bearing in bearings])
        if (rays @ newest.ray_ned).min() > np.cos(settings.least_parallax_rad):
            return None
        fit = _fit(rays, baselines_m)
        if fit is None or fit.misfit_rad > settings.max_misfit_rad:
            return None

        # Each error is tried at one deviation, either way, and the larger effect is kept.
        turns_rad = np.linalg.cholesky(newest.turn_covariance).T
        drifts_rad = settings.drift_sigma_rad * np.eye(3)[:, None] * (ages_s / ages_s[0])
        none = np.zeros(3)
        errors = [(np.cross(turn_rad, rays), none) for turn_rad in (*turns_rad, *drifts_rad)]
        errors += [(none, ages_s * axis) for axis in settings.stroll_sigma_mps * np.eye(3)[:2]]
        misses_m = []
        for swing, stroll_m in errors:
            pair = [_fit(rays + s * swing, baselines_m + s * stroll_m) for s in (1, -1)]
            both_m = [each.reach_ned_m - fit.reach_ned_m for each in pair if each]
            if len(both_m) < len(pair):
                return None
            misses_m.append(max(both_m, key=lambda miss_m: float(miss_m @ miss_m)))
        misses_m.append(settings.lens_sigma_share * fit.reach_ned_m)
        covariance = np.transpose(misses_m) @ misses_m

        # A Kalman update by the range at which it would be of the usual height.
        ray_ned = fit.reach_ned_m / (range_m := float(np.linalg.norm(fit.reach_ned_m)))
        apart_m, along_m2 = USUAL_HEIGHT_M / newest.height_rad - range_m, covariance @ ray_ned
        gain = along_m2 / (ray_ned @ along_m2 + (settings.size_sigma_share * range_m) ** 2)
        reach_ned_m = fit.reach_ned_m + gain * apart_m
        covariance += np.outer(ray_ned, ray_ned) * (apart_m / 2) ** 2 - np.outer(gain, along_m2)
        covariance = covariance[:2, :2]
        if not (relative_m := radius_95_m(covariance)) < settings.loosest_share * range_m:
            return None
        return Subject(
            newest.camera_ned_m + reach_ned_m + vec3(0, 0, newest.height_rad * range_m / 2),
            vec3(0, 0, 0),
            radius_95_m(covariance + newest.aircraft_sigma_m**2 * np.eye(2)),
            relative_m,
        )


def _fit(rays_ned: Floats, baselines_ned_m: Floats) -> _Fit | None:
    """None unless the rays meet in front of the camera."""
    axis = rays_ned[-1] / np.linalg.norm(rays_ned[-1])
    offsets = rays_ned / (rays_ned @ axis)[:, None] - axis
    levers_m = baselines_ned_m - (baselines_ned_m @ axis)[:, None] * (axis + offsets)
    mean_offset, mean_lever_m = offsets.mean(axis=0), levers_m.mean(axis=0)
    offsets, levers_m = offsets - mean_offset, levers_m - mean_lever_m
    if not (agreement_m := float((offsets * levers_m).sum())) > 0:
        return None
    range_m = float((levers_m**2).sum()) / agreement_m
    misfit_rad = np.sqrt(((offsets - levers_m / range_m) ** 2).sum() / len(offsets))
    return _Fit(range_m * (axis + mean_offset) - mean_lever_m, float(misfit_rad))

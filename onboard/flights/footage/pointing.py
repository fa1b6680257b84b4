"""A gimbal's heading and pitch, from how the picture moves while the aircraft's track is known.

The ground streams past against the direction of travel, which gives the heading. Its perspective
gives the pitch, and the picture's own turns carry both through a hover. The unknowns at each knot
are the two angles, and how much nearer the ground is than the log says. They are fitted to the
motion G of `motion.py` by Gauss-Newton, with the camera's roll taken as level. Part of the way,
`relief.py` takes the trees out of G.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import splu

from onboard.errors import InputError
from onboard.flights.footage.motion import (
    MIN_HEIGHT_M,
    MIN_POINTS,
    RATE_HZ,
    PictureMotion,
    heights_m,
    smoothed,
)
from onboard.flights.footage.relief import STEP_S
from onboard.flights.footage.telemetry import MAX_GAP_S, Telemetry
from onboard.flights.logs.log import Series
from onboard.geometry.frames import MOUNT_FROM_CAM, Floats, rotation_from_euler

NOT_SHOWN = (
    "If the camera kept one direction, give it with --heading DEGREES and --pitch DEGREES. "
    "Otherwise use the flight's own log, as from Airdata."
)


@dataclass(frozen=True)
class PointingSettings:
    """Deviations are for one step. They are wider than its noise, since errors last for seconds."""

    picture_radps: float = 0.004
    picture_share: float = 0.1  # Of its motion: parallax, slopes, and an error in the lens.
    velocity_mps: float = 0.7
    velocity_per_step: float = 0.25  # Further m/s for each metre that positions are rounded to.
    least_speed_mps: float = 0.8  # Slower than this, the track's direction is noise;
    least_speed_per_step: float = 0.15  # and more so for each such metre.
    given_rad: float = np.radians(1.0)  # Of an angle that the log or the user gives.
    turn_radps: float = 1.0  # Where the picture shows nothing.
    tilt_radps: float = 0.002  # The scale of a Cauchy prior: a gimbal's pitch mostly rests.
    nearness: float = 0.2  # Of its mean over the whole video,
    nearness_per_s: float = 0.05  # and of its change, as hills pass and the barometer drifts.
    # What no length of video averages away: a sloping ground, a wrong lens, a gimbal off level.
    lasting_rad: tuple[float, float] = (np.radians(2.0), np.radians(1.5))  # Heading, pitch.
    usable_rad: tuple[float, float] = (np.radians(15.0), np.radians(8.0))
    usable_nearness: tuple[float, float] = (0.6, 1.6)
    usable_explained: float = 0.7  # Share of the picture's motion.
    iterations: int = 16
    draws: int = 40  # Of the posterior, for its deviations.


class Pointing(NamedTuple):
    """The gimbal's roll, pitch and yaw where they are known, and how well."""

    gimbal_rad: Series
    sigmas_rad: Series  # Of the heading and the pitch.
    ground_lower_m: Series  # Than the log has it.
    note: str


def find_pointing(
    picture: PictureMotion,
    telemetry: Telemetry,
    offset_s: float,
    settings: PointingSettings = PointingSettings(),
) -> Pointing:
    """Fills in the angles that the telemetry's gimbal lacks, or says why the picture cannot."""
    lacked = np.isnan(telemetry.gimbal.values[:, [2, 1]]).any(axis=0)
    names = " and ".join(np.array(["heading", "pitch"])[lacked])
    unknown = f"The log does not give the camera's {names}, and the picture's motion"
    if len(picture.time_s) < MIN_POINTS:
        raise InputError(f"{unknown} is too short to show it. {NOT_SHOWN}")
    problem = _Problem(picture, telemetry, offset_s, settings)
    unknowns, sigmas = problem.solve()
    time_s, (yaw_rad, pitch_rad, nearnesses) = problem.knots_s, unknowns.T
    nearness = float(np.median(nearnesses))
    sigmas_rad = np.hypot(sigmas[:, :2], settings.lasting_rad) * lacked
    usable = (sigmas_rad < settings.usable_rad).all(axis=1)
    if not usable.any():
        raise InputError(
            f"{unknown} shows it only if the aircraft travels over ground. {NOT_SHOWN}"
        )
    least, most = settings.usable_nearness
    if problem.explained < settings.usable_explained or not least < nearness < most:
        raise InputError(
            f"{unknown} does not fit the track: it explains {max(problem.explained, 0):.0%}, at "
            f"{nearness:.1f} times the expected speed. Check the lens, the height, and that the "
            f"log is this video's. {NOT_SHOWN}"
        )
    usual_deg = np.degrees(2 * np.median(sigmas_rad[usable], axis=0))[lacked]
    note = (
        f"The picture's motion against the track gives the camera's {names}, to about "
        f"{' and '.join(f'{each:.0f}°' for each in usual_deg)}, which the radius allows for."
    )
    return Pointing(
        Series.of(time_s, 0.0, pitch_rad, yaw_rad).where(np.flatnonzero(usable)),
        Series(time_s, sigmas_rad),
        Series.of(time_s, (1 / np.clip(nearnesses, least, most) - 1) * problem.height_m),
        note,
    )


class _Problem:
    """Steps lie between knots. Each has the picture's motion, and the velocity over height."""

    def __init__(
        self,
        picture: PictureMotion,
        telemetry: Telemetry,
        offset_s: float,
        settings: PointingSettings,
    ) -> None:
        self._settings, self._weights = settings, picture.weights((0, 0, 0))
        self._relief = picture.relief
        seen = picture.sampled(STEP_S / 2)
        time_s = offset_s + np.arange(len(seen)) / RATE_HZ
        state = telemetry.motion.at(time_s, MAX_GAP_S)
        height_m = heights_m(telemetry, time_s, state)
        velocity_mps = smoothed(state[:, 3:], STEP_S * RATE_HZ, least_share=0.1)

        every = round(STEP_S * RATE_HZ)
        steps = np.minimum(np.arange(every // 2, len(seen) + every, every), len(seen) - 1)
        seen, height_m, velocity_mps = seen[steps], height_m[steps], velocity_mps[steps]
        self.knots_s = offset_s + STEP_S * np.arange(len(steps) + 1)
        self._known = np.isfinite(seen + velocity_mps[:, :1]).all(axis=1) & (
            height_m > MIN_HEIGHT_M
        )
        self.height_m = np.nan_to_num(np.append(height_m[0], height_m))  # At the knots.
        height_m = np.where(self._known, height_m, 1.0)
        self._seen = np.where(self._known[:, None], seen, 0.0)

        step_m = telemetry.position_step_m
        least_mps = settings.least_speed_mps + settings.least_speed_per_step * step_m
        velocity_mps[~self._known] = 0
        velocity_mps[np.hypot(*velocity_mps[:, :2].T) < least_mps, :2] = 0
        self._travel = velocity_mps / height_m[:, None]
        self._travel_sigma = (
            settings.velocity_mps + settings.velocity_per_step * step_m
        ) / height_m

        gimbal = telemetry.gimbal
        given = np.unwrap(gimbal.values[:, 2]), gimbal.values[:, 1]
        self._given_rad = np.column_stack(
            [np.interp(self.knots_s, gimbal.time_s, it) for it in given]
        )
        self.explained = 0.0

    def solve(self) -> tuple[Floats, Floats]:
        """Heading, pitch and nearness at each knot, and their deviations."""
        unknowns = np.column_stack([self._first_guess(), np.ones(len(self.knots_s))]).ravel()
        for iteration in range(self._settings.iterations):
            if iteration == self._settings.iterations // 3:  # The travel is known well enough.
                self._keep_to_the_ground(*unknowns.reshape(-1, 3)[:-1].T)
            jacobian, residuals = self._linearised(unknowns, iteration)
            normal = splu(
                (jacobian.T @ jacobian).tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0
            )
            unknowns -= np.clip(normal.solve(jacobian.T @ residuals), -0.3, 0.3)
        rng = np.random.default_rng(0)
        draws = (
            normal.solve(jacobian.T @ rng.standard_normal(len(residuals)))
            for _ in range(self._settings.draws)
        )
        sigmas = np.sqrt(np.mean([draw**2 for draw in draws], axis=0))
        return unknowns.reshape(-1, 3), sigmas.reshape(-1, 3)

    def _keep_to_the_ground(self, yaw_rad: Floats, pitch_rad: Floats, nearness: Floats) -> None:
        for step in np.flatnonzero(self._known & self._travel[:, :2].any(axis=1)).tolist():
            ned_from_cam = rotation_from_euler(0, pitch_rad[step], yaw_rad[step]) @ MOUNT_FROM_CAM
            travel_cam = nearness[step] * self._travel[step] @ ned_from_cam
            change = self._relief.correction(step, travel_cam, ned_from_cam[2])
            self._seen[step] += (MOUNT_FROM_CAM @ change @ MOUNT_FROM_CAM.T).ravel() @ self._weights

    def _basis(self, pitch_rad: Floats) -> Floats:
        """(N, 8, 5): the motion seen for a unit rate of turn and of tilt, and for unit travel
        forward, right and down."""
        cos, sin, zero = np.cos(pitch_rad), np.sin(pitch_rad), np.zeros_like(pitch_rad)
        forward, right, down = np.array(
            [[cos, zero, sin], [zero, zero + 1, zero], [-sin, zero, cos]]
        ).transpose(0, 2, 1)
        turns = [np.cross(np.eye(3), axis[:, None, :]) for axis in (down, right)]
        travels = [axis[:, :, None] * down[:, None, :] for axis in (forward, right, down)]
        return (np.stack(turns + travels, 1).reshape(-1, 5, 9) @ self._weights).transpose(0, 2, 1)

    def _first_guess(self) -> Floats:
        """The one pitch that suits the picture best, and the headings that follow from it."""
        speeds = np.hypot(*self._travel[:, :2].T)

        def fitted(pitch_rad: float) -> tuple[float, float, Floats]:
            basis = self._basis(np.array([pitch_rad]))[0]
            rest = self._seen - self._travel[:, 2:] * basis[:, 4]
            rates = np.linalg.lstsq(basis[:, :4], rest.T, rcond=None)[0]
            misfits = np.linalg.norm(basis[:, :4] @ rates - rest.T, axis=0)
            return np.hypot(misfits, np.hypot(*rates[2:]) - speeds).sum(), pitch_rad, rates

        given_rad = self._given_rad[0, 1]
        pitches_rad = np.radians(np.arange(-90, 0, 5)) if np.isnan(given_rad) else [given_rad]
        _, pitch_rad, (turn, _, forward, right) = min(
            map(fitted, pitches_rad), key=lambda it: it[0]
        )
        turned_rad = np.append(0, np.cumsum(turn)) * STEP_S
        # As complex numbers, the track's travel is the picture's turned by the heading.
        votes = (
            (self._travel[:, :2] @ (1, 1j)) * (forward - 1j * right) / np.exp(1j * turned_rad[1:])
        )
        votes = gaussian_filter1d(votes, 25) + 1e-3 * votes.mean()
        yaw_rad = turned_rad + np.unwrap(np.angle(np.append(votes[0], votes)))
        guess_rad = np.column_stack(np.broadcast_arrays(yaw_rad, pitch_rad))
        return np.where(np.isnan(self._given_rad), guess_rad, self._given_rad)

    def _expected(self, local: Floats) -> Floats:
        """Rows of `local`: the unknowns at the knot before each step, then at the one after."""
        (yaw_rad, pitch_rad, nearness), rates = (local[:3] + local[3:]) / 2, local[3:5] - local[:2]
        level = (self._travel[:, :2] @ (1, 1j)) / np.exp(1j * yaw_rad)
        travel = nearness * np.array([level.real, level.imag, self._travel[:, 2]])
        amounts = np.vstack([rates / STEP_S, travel])
        return np.einsum("nij,jn->ni", self._basis(pitch_rad), amounts)

    def _linearised(self, unknowns: Floats, iteration: int) -> tuple[sparse.csr_matrix, Floats]:
        """The whitened residuals of the picture and the priors, and their Jacobian."""
        count = len(self._seen)
        columns = 3 * np.arange(count) + np.arange(6)[:, None]
        local = unknowns[columns]
        expected = self._expected(local)
        nudge = 1e-6
        slopes = [
            (self._expected(local + nudge * each[:, None]) - expected) / nudge for each in np.eye(6)
        ]
        misses = expected - self._seen
        whiten = self._whitener(local[1], misses)
        sizes = np.linalg.norm(self._seen, axis=1).sum() + 1e-9
        self.explained = 1 - (np.linalg.norm(misses[self._known], axis=1).sum() / sizes) ** 2
        blocks = whiten @ np.stack(slopes, -1)
        rows, places = np.broadcast_arrays(
            np.arange(8 * count).reshape(-1, 8, 1), columns.T[:, None]
        )
        pictures = sparse.csr_matrix((blocks.ravel(), (rows.ravel(), places.ravel())))
        priors, aims = self._priors(unknowns, iteration)
        residuals = np.append(whiten @ misses[:, :, None], priors @ unknowns - aims)
        return sparse.vstack([pictures, priors], "csr"), residuals

    def _whitener(self, pitch_rad: Floats, misses: Floats) -> Floats:
        """(N, 8, 8). A step that misses by more than its noise counts for that much less."""
        settings = self._settings
        sigmas = np.hypot(
            settings.picture_radps, settings.picture_share * np.linalg.norm(self._seen, axis=1)
        )
        travel = self._basis(pitch_rad)[:, :, 2:] * self._travel_sigma[:, None, None]
        covariances = travel @ travel.transpose(0, 2, 1) + sigmas[:, None, None] ** 2 * np.eye(8)
        whiten = np.linalg.inv(np.linalg.cholesky(covariances))
        sizes = np.linalg.norm(whiten @ misses[:, :, None], axis=1, keepdims=True)
        return whiten * self._known[:, None, None] / np.maximum(sizes, 1)

    def _priors(self, unknowns: Floats, iteration: int) -> tuple[sparse.csr_matrix, Floats]:
        """Rows for each unknown's rate of change, and for its value."""
        settings, size, knots = self._settings, len(unknowns), len(self.knots_s)
        rates = (sparse.eye(size - 3, size, 3) - sparse.eye(size - 3, size)) / STEP_S
        sigmas = np.full(size - 3, settings.turn_radps)
        sigmas[2::3] = settings.nearness_per_s
        if iteration >= settings.iterations // 2:  # Once the tilts that are real have been found.
            resting = np.hypot(settings.tilt_radps, (rates @ unknowns)[1::3])
            sigmas[1::3] = np.where(self._known, resting, settings.turn_radps)
        given = np.column_stack([self._given_rad, np.ones(knots)]).ravel()
        # An angle that is not given gets a trace of weight, so that a hover still has a solution.
        weights = np.where(np.isnan(given), 1e-3, 1 / settings.given_rad)
        weights[2::3] = 1 / (settings.nearness * np.sqrt(knots))
        aims = np.where(np.isnan(given), unknowns, given)
        priors = sparse.vstack([sparse.diags(1 / sigmas) @ rates, sparse.diags(weights)], "csr")
        return priors, np.append(np.zeros(size - 3), weights * aims)

"""Where the subject is and how it moves, in ground metres.

An interacting multiple model (IMM) filter (Blom and Bar-Shalom, IEEE Transactions on Automatic
Control 33(8), 1988). Each model is a Kalman filter of north and east position, velocity and
acceleration, whose acceleration is a first-order Gauss-Markov process (Singer, IEEE Transactions
on Aerospace and Electronic Systems 6(4), 1970):

    predict   p += v dt + a dt²/2,  v += a dt,  a = exp(−dt/τ) a + w
    update    z = p + noise, gated on the normalised innovation squared (NIS)

The steady model keeps the velocity smooth. The gentle one takes over within a few frames of a turn,
and the hard one in a swerve or an emergency stop.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from onboard.geolocation import geolocator
from onboard.geolocation.geolocator import Fix
from onboard.geometry.frames import Floats, Vec3, vec3
from onboard.geometry.sight import radius_95_m

MAX_STEP_S = 0.05  # Of the prediction.


@dataclass(frozen=True, slots=True)
class ImmSettings:
    """Chosen from what tyres and legs can do. Triples are by model: steady, gentle and hard."""

    acceleration_sigmas_mps2: tuple[float, ...] = 0.1, 1.1, 4.5
    acceleration_lasts_s: tuple[float, ...] = 0.5, 2.0, 1.0
    # From the row's model to the column's.
    switches_per_s: tuple[tuple[float, ...], ...] = (0, 0.12, 0.01), (0.3, 0, 0.03), (0.5, 0.5, 0)
    first_probabilities: tuple[float, ...] = 0.5, 0.49, 0.01
    first_speed_sigma_mps: float = 3.0
    kept_speed_sigma_mps: float = 1.0  # When only the place is begun afresh.
    gate: float = 25.0  # On the NIS. An honest fix is outside it once in 250,000.
    give_in_s: float = 0.7  # When fixes have disagreed this long, the estimate is wrong.
    # Fixes that stay farther off than these allow, with their error, are a leap.
    hardest_braking_mps2: float = 9.0
    hardest_start_mps2: float = 4.0
    leap_slack_m: float = 2.0
    dash_slack_mps: float = 3.0
    leap_lasting_share: float = 0.25  # Of the lasting covariance, which two places partly share.
    hidden_frames: int = 4
    spoilt_s: float = 0.8  # How long before a loss the fixes are already wrong.
    kept_estimates: int = 200
    stale_s: float = 5.0  # After this long unseen, the old motion says nothing.
    unseen_acceleration_mps2: float = 0.65  # One deviation of what a hidden subject may be doing.
    # Acceleration bridges the camera's delay, but a hidden subject is not taken to keep it up.
    acceleration_kept_s: float = 0.5


@dataclass(frozen=True, slots=True)
class Subject:
    """What we follow, in the autopilot's local north-east-down frame."""

    position_ned_m: Vec3
    velocity_ned_mps: Vec3
    error_m: float  # The 95% radius on the map.
    relative_error_m: float  # The same, from the aircraft: without the error of its own position.


class _Estimate(NamedTuple):
    """After a fix. States are north and east of position, velocity and acceleration, by model.

    Their positions and the time are kept without the fix's shifts, and so change only by motion.
    """

    time_s: float
    states: Floats
    covariances: Floats
    probabilities: Floats

    @property
    def velocity_mps(self) -> Floats:
        return self.probabilities @ self.states[:, 2:4]


class SubjectFilter:
    """The subject's position and velocity, filtered from its fixes."""

    def __init__(self, settings: ImmSettings = ImmSettings()) -> None:
        self._settings = settings
        self._models = np.array(
            (settings.acceleration_sigmas_mps2, settings.acceleration_lasts_s)
        ).T
        self._switches_per_s = np.array(settings.switches_per_s, float)
        self.reset()

    def reset(self, known_speed_mps: float = math.inf) -> None:
        """A subject that was slow a moment ago still is, whatever has become of its place."""
        settings = self._settings
        # Its direction is forgotten, so each axis has half of the square.
        sigma_mps = math.hypot(known_speed_mps, settings.kept_speed_sigma_mps) / math.sqrt(2)
        self._first_speed_sigma_mps = min(sigma_mps, settings.first_speed_sigma_mps)
        self._fix: Fix | None = None
        self._estimates: deque[_Estimate] = deque()  # The newest, and those of the last moments.
        self._calm: _Estimate | None = None  # From before the hard model last took over.
        self._doubted_since_s: float | None = None
        self._misses = 0
        self.leapt = False  # The fixes have moved, for good, to where the subject cannot be.

    def update(self, fix: Fix) -> bool:
        """False when the fix is too far from the estimate to be believed."""
        time_s, seen_m = fix.time_s - fix.shifted_s, fix.position_ned_m - fix.shifted_ned_m
        settings, estimates = self._settings, self._estimates
        if not estimates or abs(time_s - estimates[-1].time_s) > settings.stale_s:
            self._begin(time_s, seen_m, fix.covariance, np.zeros(2), self._first_speed_sigma_mps)
            self._first_speed_sigma_mps = settings.first_speed_sigma_mps
        else:
            last = self._trusted()
            dt_s = max(time_s - last.time_s, 0.0)
            nis, *after = _step(
                *last[1:], self._models, self._switches_per_s, dt_s, seen_m, fix.covariance
            )
            # The hard model would explain any jump in time, as a dash.
            if nis[: None if self._doubted_since_s is None else -1].min() < settings.gate:
                if last is not estimates[-1]:
                    estimates.clear()
                estimates.append(_Estimate(time_s, *after))
                if self._dragged():
                    return False
            elif self._gives_in(time_s):
                if self._out_of_reach(last, dt_s, seen_m, fix):
                    self.leapt = True
                    return False
                velocity_mps = estimates[0].velocity_mps
                self._begin(
                    time_s, seen_m, fix.covariance, velocity_mps, settings.kept_speed_sigma_mps
                )
            else:
                return False
        while (
            time_s - estimates[0].time_s > settings.spoilt_s
            or len(estimates) > settings.kept_estimates
        ):
            estimates.popleft()
        self._fix, self._doubted_since_s, self._misses = fix, None, 0
        return True

    def miss(self) -> None:
        """A frame did not show the subject."""
        self._misses += 1

    def at(self, time_s: float) -> Subject | None:
        """The estimate carried on to this time. None before the first fix."""
        fix = self._fix
        if fix is None:
            return None
        estimate = self._trusted()
        state, covariance = self._forecast(estimate, time_s - fix.shifted_s - estimate.time_s)
        state[:2] += fix.shifted_ned_m[:2]
        covariance += fix.lasting_covariance
        relative_error_m = radius_95_m(covariance)
        covariance[0, 0] += fix.aircraft_sigma_m**2
        covariance[1, 1] += fix.aircraft_sigma_m**2
        north_m, east_m, north_mps, east_mps = state[:4].tolist()
        fix_north_m, fix_east_m, down_m = fix.position_ned_m.tolist()
        per_north, per_east = fix.slope
        down_m += per_north * (north_m - fix_north_m) + per_east * (east_m - fix_east_m)
        return Subject(
            vec3(north_m, east_m, down_m),
            vec3(north_mps, east_mps, per_north * north_mps + per_east * east_mps),
            radius_95_m(covariance),
            relative_error_m,
        )

    def _trusted(self) -> _Estimate:
        """As a subject goes out of sight its box sticks to what is left, so the last fixes lie."""
        return self._estimates[0 if self._misses >= self._settings.hidden_frames else -1]

    def _dragged(self) -> bool:
        """Whether the fixes have led it faster than a subject can start. If so, it goes back."""
        settings, estimates, newest = self._settings, self._estimates, self._estimates[-1]
        if self._calm is None or all(each.probabilities[-1] < 0.5 for each in estimates):
            self._calm = estimates[0]
        calm = self._calm
        gained_mps = math.hypot(*newest.velocity_mps) - math.hypot(*calm.velocity_mps)
        possible_mps = settings.hardest_start_mps2 * (newest.time_s - calm.time_s)
        sigma_mps = math.sqrt(calm.covariances[0, 2, 2] + calm.covariances[0, 3, 3])
        if gained_mps < possible_mps + settings.dash_slack_mps + 3 * sigma_mps:
            return False
        self._estimates, self._doubted_since_s = deque([calm]), newest.time_s
        return True

    def _gives_in(self, time_s: float) -> bool:
        if self._doubted_since_s is None:
            self._doubted_since_s = time_s
        return time_s - self._doubted_since_s >= self._settings.give_in_s

    def _forecast(self, estimate: _Estimate, age_s: float) -> tuple[Floats, Floats]:
        settings = self._settings
        pushed_s = min(age_s, settings.acceleration_kept_s)
        return _forecast(*estimate[1:], age_s, pushed_s, settings.unseen_acceleration_mps2)

    def _out_of_reach(self, last: _Estimate, dt_s: float, seen_m: Vec3, fix: Fix) -> bool:
        settings, (state, _) = self._settings, self._forecast(last, 0.0)
        speed_mps = math.hypot(*state[2:4])
        reach_m = min(settings.hardest_braking_mps2 * dt_s / 2, speed_mps) * dt_s
        reach_m += settings.hardest_start_mps2 * dt_s**2 / 2
        covariance = fix.covariance + settings.leap_lasting_share * fix.lasting_covariance
        covariance += self._forecast(last, dt_s)[1]
        reach_m += settings.leap_slack_m + radius_95_m(covariance)
        return math.dist(seen_m[:2], state[:2] + dt_s * state[2:4]) > reach_m

    def _begin(
        self,
        time_s: float,
        seen_m: Vec3,
        covariance: Floats,
        velocity_mps: Floats,
        sigma_mps: float,
    ) -> None:
        probabilities = np.array(self._settings.first_probabilities)
        states, covariances = (
            np.zeros((len(probabilities), 6)),
            np.zeros((len(probabilities), 6, 6)),
        )
        states[:, :2], states[:, 2:4] = seen_m[:2], velocity_mps
        for each, sigma in zip(covariances, self._models[:, 0], strict=True):
            each[:] = np.diag(np.repeat((0, sigma_mps**2, sigma**2), 2))
            each[:2, :2] = covariance
        self._calm = None
        self._estimates.clear()
        self._estimates.append(_Estimate(time_s, states, covariances, probabilities))


def warm_up() -> None:
    """Load or compile the kernels, the geolocator's too."""
    geolocator.warm_up()
    subject = SubjectFilter()
    for time_s in (0.0, 0.1):
        subject.update(Fix(time_s, vec3(0, 0, 0), np.eye(2), np.eye(2)))
    subject.at(0.2)


@njit(cache=True, nogil=True)
def _mix(states: Floats, covariances: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance of a mixture."""
    state, covariance = np.zeros(6), np.zeros((6, 6))
    for model, weight in enumerate(weights):
        for i in range(6):
            state[i] += weight * states[model, i]
    for model, weight in enumerate(weights):
        for i in range(6):
            for j in range(6):
                apart = (states[model, i] - state[i]) * (states[model, j] - state[j])
                covariance[i, j] += weight * (covariances[model, i, j] + apart)
    return state, covariance


@njit(cache=True, nogil=True)
def _predict(
    state: Floats, covariance: Floats, sigma_mps2: float, lasts_s: float, dt_s: float
) -> None:
    """Acceleration fades and is renewed at random. Short steps keep that true across a gap."""
    steps = int(dt_s / MAX_STEP_S) + 1
    dt_s /= steps
    kept = math.exp(-dt_s / lasts_s)
    for _ in range(steps):
        for i in range(2):
            _advance(state, i, dt_s, kept)
            for j in range(6):
                _advance(covariance[j], i, dt_s, kept)
        for i in range(2):
            for j in range(6):
                _advance(covariance[:, j], i, dt_s, kept)
            covariance[4 + i, 4 + i] += sigma_mps2**2 * (1 - kept * kept)


@njit(cache=True, nogil=True, inline="always")
def _advance(values: Floats, axis: int, dt_s: float, kept: float) -> None:
    values[axis] += dt_s * (values[2 + axis] + dt_s * values[4 + axis] / 2)
    values[2 + axis] += dt_s * values[4 + axis]
    values[4 + axis] *= kept


@njit(cache=True, nogil=True, error_model="numpy")
def _step(
    states: Floats,
    covariances: Floats,
    probabilities: Floats,
    models: Floats,
    switches_per_s: Floats,
    dt_s: float,
    seen: Floats,
    noise: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Mix, predict and update each model. First comes the NIS of each."""
    count = len(states)
    new_states, new_covariances = np.empty((count, 6)), np.empty((count, 6, 6))
    nis, likelihoods, weights = np.empty(count), np.empty(count), np.empty(count)
    for model in range(count):
        for source in range(count):
            rate_per_s = switches_per_s[source].sum()
            stays = math.exp(-dt_s * rate_per_s)
            comes = (1 - stays) * switches_per_s[source, model] / rate_per_s
            weights[source] = probabilities[source] * (stays if source == model else comes) + 1e-12
        prior = weights.sum()
        x, p = _mix(states, covariances, weights / prior)
        _predict(x, p, models[model, 0], models[model, 1], dt_s)
        nis[model], determinant = _update(
            x, p, seen, noise, new_states[model], new_covariances[model]
        )
        likelihoods[model] = prior * math.exp(-nis[model] / 2) / math.sqrt(determinant)
    return nis, new_states, new_covariances, likelihoods / likelihoods.sum()


@njit(error_model="numpy")
def _update(
    x: Floats, p: Floats, seen: Floats, noise: Floats, new_x: Floats, new_p: Floats
) -> tuple[float, float]:
    """Returns the NIS, and the determinant of the innovation's covariance [[a, b], [b, c]]."""
    a, b, c = p[0, 0] + noise[0, 0], p[0, 1] + noise[0, 1], p[1, 1] + noise[1, 1]
    determinant = a * c - b * b
    north, east = seen[0] - x[0], seen[1] - x[1]
    for i in range(6):
        north_gain = (c * p[i, 0] - b * p[i, 1]) / determinant
        east_gain = (a * p[i, 1] - b * p[i, 0]) / determinant
        new_x[i] = x[i] + north_gain * north + east_gain * east
        for j in range(i + 1):
            new_p[i, j] = new_p[j, i] = p[i, j] - north_gain * p[j, 0] - east_gain * p[j, 1]
    return (c * north * north - 2 * b * north * east + a * east * east) / determinant, determinant


@njit(cache=True, nogil=True)
def _forecast(
    states: Floats,
    covariances: Floats,
    probabilities: Floats,
    age_s: float,
    pushed_s: float,
    unseen_mps2: float,
) -> tuple[Floats, Floats]:
    """The mixed state after this long, accelerating for a part of it; its position's covariance."""
    state, p = _mix(states, covariances, probabilities)
    covariance = np.empty((2, 2))
    for i in range(2):
        state[i] += age_s * state[2 + i] + pushed_s * (age_s - pushed_s / 2) * state[4 + i]
        state[2 + i] += pushed_s * state[4 + i]
        for j in range(2):
            crossed = p[i, 2 + j] + p[2 + i, j]
            covariance[i, j] = p[i, j] + age_s * (crossed + age_s * p[2 + i, 2 + j])
        covariance[i, i] += (unseen_mps2 * age_s * age_s / 2) ** 2
    return state, covariance

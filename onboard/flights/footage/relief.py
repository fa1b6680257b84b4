"""The motion of the ground itself, in a picture that is partly treetops and roofs.

A homography fits a blend of them all, which is too near, and takes a wood on one side for a turn.
What it leaves of each point's motion is kept. Once the travel is known, that tells which points
are nearer than the rest: they count across their epipolar lines, and not along them.
"""

from array import array
from dataclasses import dataclass

import numpy as np

from onboard.geolocation.online_calibration.adaptive_noise import ground_probability
from onboard.geolocation.online_calibration.window import TALL_EXCESS
from onboard.geometry.frames import Floats

STEP_S = 0.2
CELLS = 16, 9  # Across and down the picture: about one point in each.
COUNT, RAY, RESIDUAL = 0, slice(1, 4), slice(4, 7)  # The columns of a cell's sums.
STEP_SIZE = CELLS[0] * CELLS[1] * RESIDUAL.stop


@dataclass(frozen=True, slots=True)
class ReliefSettings:
    """Chosen by hand. Shares are of a point's parallax."""

    noise_radps: float = 0.003
    uneven_share: float = 0.04  # Ground is no plane.
    tall_share: float = 0.5  # Of the points.
    outlier_sigmas: float = 3.0
    # The first rounds take a point that is farther than the rest for ground, not for an outlier.
    widenings: tuple[float, ...] = 4, 3, 2, 1.5, 1, 1
    change_radps: float = 0.1  # The prior of the correction.


class Relief:
    """Each cell's motion that the homography did not explain, summed over each step."""

    def __init__(self, settings: ReliefSettings = ReliefSettings()) -> None:
        self._settings = settings
        self._table = array("f")  # Small arrays would each pin the memory of a freed frame.

    def add(self, time_s: float, places: Floats, rays: Floats, residuals_radps: Floats) -> None:
        """Places are from 0 to 1 across and down the picture."""
        rows = np.column_stack([np.ones(len(rays)), rays, residuals_radps])
        across, down = np.clip((places * CELLS).astype(int), 0, np.subtract(CELLS, 1)).T
        sound = np.isfinite(rows).all(axis=1)
        np.add.at(self._sums(int(time_s / STEP_S)), (down * CELLS[0] + across)[sound], rows[sound])

    def correction(self, step: int, travel_cam: Floats, down_cam: Floats) -> Floats:
        """What to add to this step's G, in the camera's axes. Travel is in heights a second."""
        settings, sums = self._settings, self._sums(step).astype(float)
        sums = sums[sums[:, COUNT] > sums[:, COUNT].max() / 2]
        rays = sums[:, RAY] / np.linalg.norm(sums[:, RAY], axis=1, keepdims=True)
        along = rays * (rays @ travel_cam)[:, None] - travel_cam + 1e-9
        lengths = np.linalg.norm(along, axis=1)
        along /= lengths[:, None]
        parallax = lengths * np.maximum(rays @ down_cam, 0.2)
        directions = np.stack([along, np.cross(rays, along)])
        jacobian = -np.einsum("sni,nj->snij", directions, rays).reshape(-1, 9)
        residuals = (directions * (sums[:, RESIDUAL] / sums[:, [COUNT]])).sum(axis=2).ravel()
        sigmas = np.full(len(residuals), settings.noise_radps)
        depths = slice(len(rays))
        sigmas[depths] = np.hypot(settings.noise_radps, settings.uneven_share * parallax)
        change = np.zeros(9)
        for widening in settings.widenings:
            misses = residuals - jacobian @ change
            trust = 1 / (1 + (misses / (widening * settings.outlier_sigmas * sigmas)) ** 2)
            trust[depths] *= ground_probability(
                misses[depths], sigmas[depths], TALL_EXCESS * parallax, settings.tall_share
            )
            weighted = jacobian.T * (trust / sigmas**2)
            information = weighted @ jacobian + np.eye(9) / settings.change_radps**2
            change = np.linalg.solve(information, weighted @ residuals)
        return change.reshape(3, 3)

    def _sums(self, step: int) -> np.ndarray:
        """A view of this step's part of the table, which grows to hold it."""
        start = step * STEP_SIZE
        self._table.frombytes(bytes(4 * max(start + STEP_SIZE - len(self._table), 0)))
        return np.frombuffer(self._table, "f", STEP_SIZE, 4 * start).reshape(-1, RESIDUAL.stop)

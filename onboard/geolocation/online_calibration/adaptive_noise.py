"""A Kalman update that measures its own noise, and tells the ground from what stands on it.

The update is solved as iteratively reweighted least squares (Bell and Cathey, IEEE Transactions on
Automatic Control 38(2), 1993). Each row's variance is a sum of components, whose scales are
estimated from the residuals e (Förstner's variance component estimation; see Koch, Parameter
Estimation and Hypothesis Testing in Linear Models, 1999):

    scale *= Σ share · e²/variance  /  Σ share · redundancy

`share` is the component's part in the row's variance, and `redundancy` is one less the row's
leverage. The last update's scale enters both sums as a prior.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import erfcx

from onboard.geolocation.online_calibration.state_model import Noise
from onboard.geometry.frames import Floats


class Limits(NamedTuple):
    """Of a component's scale on its nominal variance."""

    least: float
    most: float
    memory: float  # The weight of the last estimate, in degrees of freedom.


LIMITS = {
    Noise.FIXED: Limits(1, 1, 1),
    Noise.POINT: Limits(0.1, 1e3, 20),
    Noise.ROW: Limits(0.05, 100, 20),
    Noise.RELIEF: Limits(0.05, 3, 60),
    Noise.ATTITUDE: Limits(0.1, 100, 40),
    Noise.DRIFT: Limits(0.1, 1e3, 6),
    Noise.TILT: Limits(0.1, 12, 8),
    Noise.HEADING: Limits(0.3, 1e3, 2),
    Noise.DELAY: Limits(1, 100, 0.3),
    Noise.VELOCITY: Limits(0.3, 6, 6),
    Noise.GROUND: Limits(0.15, 200, 3),
    Noise.SWING: Limits(1e-4, 10, 30),
    Noise.SLOPE: Limits(0.05, 6, 4),
}


@dataclass(frozen=True, slots=True)
class AdaptiveSettings:
    """Chosen by hand."""

    iterations: int = 5
    # Past this, a residual's pull falls: a mover errs the same way in window after window.
    outlier_sigmas: float = 1.2
    least_tall_share: float = 0.04
    most_suspect_share: float = 0.8
    tall_share_memory: float = 100.0  # In points.
    clear_excess: float = 0.3  # Of a tall point's mean excess.
    # For each point that is clearly tall, another is a blend of a tree and the ground.
    suspects_per_tall: float = 2.0


class Rows(NamedTuple):
    """Linearised measurements: innovation = jacobian @ unknowns + noise."""

    innovations: Floats
    jacobian: Floats
    components: Floats  # (rows, len(Noise)) nominal variances.
    # For the first rows, which measure depth: the mean excess of a point on a tree or a roof.
    tall_excess: Floats
    # For the first rows too: variance that recurs in every update, and so is not estimated.
    lasting: Floats = np.empty(0)


class Solution(NamedTuple):
    """The unknowns' posterior."""

    mean: Floats
    covariance: Floats
    weights: Floats  # Of the rows: their inverse variances, less for outliers.


def ground_probability(excess: Floats, sigma: Floats, tall_excess: Floats, share: float) -> Floats:
    """Whether points lie on the ground, given how much nearer than it they seem.

    All have Gaussian noise. This share of them stand on it, by an exponential excess.
    """
    ratio = sigma / tall_excess
    odds = ratio * np.sqrt(np.pi / 2) * erfcx(np.maximum(ratio - excess / sigma, -30) / np.sqrt(2))
    return 1 / (1 + odds * (share / (1 - share)))


def _inverse_root(information: Floats) -> Floats:
    """R, such that RᵀR is its inverse. Cholesky's factor takes a third of the time of `inv`."""
    factor, failed = lapack.dpotrf(information, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The information is not positive definite.")
    return np.asarray(lapack.dtrtri(factor, lower=True)[0])


class AdaptiveNoise:
    """The scales of the variance components, and the share of points that are clearly tall."""

    def __init__(self, settings: AdaptiveSettings = AdaptiveSettings()) -> None:
        self._settings = settings
        self._least, self._most, self._memory = np.array([LIMITS[each] for each in Noise]).T
        self.scales = np.ones(len(Noise))
        self.tall_share = 0.15

    def solve(self, rows: Rows, prior_covariance: Floats) -> Solution:
        """The prior is of the first unknowns. The others need rows of their own."""
        settings, (innovations, jacobian, components, tall_excess, _) = self._settings, rows
        known, depths, scales = len(prior_covariance), len(tall_excess), self.scales
        prior_information = np.zeros((jacobian.shape[1],) * 2)
        prior_information[:known, :known] = np.linalg.inv(prior_covariance)
        trust = np.ones(len(innovations))
        suspect = min(settings.suspects_per_tall * self.tall_share, settings.most_suspect_share)
        trust[:depths] = (1 - suspect) ** 2
        lasting = np.zeros(len(innovations))
        lasting[: len(rows.lasting)] = rows.lasting
        for iteration in range(settings.iterations):
            variances = components @ scales
            weights = trust / (variances + lasting)
            root = _inverse_root((jacobian.T * weights) @ jacobian + prior_information)
            whitened = jacobian @ root.T
            fitted = (weights * innovations) @ whitened
            residuals = innovations - whitened @ fitted
            fitted_variances = np.einsum("ij,ij->i", whitened, whitened)

            sigmas = np.sqrt(variances + lasting + fitted_variances)
            inlying = np.ones(len(trust))
            inlying[:depths] = ground_probability(
                residuals[:depths], sigmas[:depths], tall_excess, suspect
            )
            trust = inlying / np.maximum((residuals / (settings.outlier_sigmas * sigmas)) ** 2, 1)
            if iteration:
                shares = components.T * (inlying / variances)
                squares = scales * (shares @ (residuals**2 / variances))
                redundancy = scales * (shares @ (1 - weights * fitted_variances))
                scales = scales * squares + self._memory * self.scales
                scales = np.clip(scales / (redundancy + self._memory), self._least, self._most)
        self.scales = scales
        self._count_tall(residuals[:depths], components[:depths], tall_excess)
        return Solution(fitted @ root, root.T @ root, weights)

    def _count_tall(self, residuals: Floats, components: Floats, tall_excess: Floats) -> None:
        """Relief errs either way, and trees only nearer, so the imbalance between them is trees.

        The fit's own outliers would not do: it takes a distant tree for relief.
        """
        settings, measuring = self._settings, [Noise.POINT, Noise.ROW]
        sigmas = np.sqrt(components[:, measuring] @ self.scales[measuring])
        excesses = (residuals / tall_excess)[sigmas < settings.clear_excess * tall_excess]
        votes = np.sign(excesses) * (np.abs(excesses) > settings.clear_excess)
        surplus = float((votes - self.tall_share).sum())
        self.tall_share += surplus / (len(votes) + settings.tall_share_memory)
        self.tall_share = max(self.tall_share, settings.least_tall_share)

"""Proposals of movers in one picture: foreground blobs, each with its log-odds."""

from collections import deque
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from onboard.detection.blob_classifier import ClassifierSettings, History, score_blobs
from onboard.detection.blobs import Blobs, BlobSettings, Subtraction, find_blobs
from onboard.detection.flow_clustering import ClusterSettings, join_by_flow
from onboard.detection.foreground import Foreground, ForegroundSettings
from onboard.detection.ghosts import GhostSettings, remove_ghosts
from onboard.detection.ground_flow import GroundFlow, cell_centres, parallax
from onboard.detection.mixture import MixtureSettings
from onboard.detection.mixture_layout import PER_SIGMA
from onboard.vision.homography import IDENTITY
from onboard.vision.image import Image
from onboard.vision.smoothing import mean_above

KEPT_PICTURES = 7


class ProposalSettings(NamedTuple):
    """The foreground's threshold, tuned on the benchmark's clips, and each stage's settings."""

    moving_camera_sigmas: float = 1.9
    fixed_camera_sigmas: float = 3.7  # Its background is the more exact.
    most_sigmas: int = 6  # So that one stray pixel does not make a blob.
    most_foreground_share: float = 0.6  # Beyond this, it is a new scene.
    long_lag_s: float = 0.17  # Over which a slow blob's shift is measured.
    parallax_steps: int = 4  # Over which the camera's motion is averaged.
    foreground: ForegroundSettings = ForegroundSettings()
    blobs: BlobSettings = BlobSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    ghosts: GhostSettings = GhostSettings()
    clusters: ClusterSettings = ClusterSettings()


class Proposals(NamedTuple):
    """One picture's scored blobs, the largest first, with its planes and its foreground mask."""

    blobs: Blobs
    planes: Image
    mask: Image


class BlobProposer:
    """Subtracts the background of one scene, and finds and scores the blobs in each picture."""

    def __init__(
        self,
        shape: tuple[int, int],
        fixed_camera: bool,
        mixture: MixtureSettings,
        settings: ProposalSettings,
    ) -> None:
        self.foreground = Foreground(shape, mixture, settings.foreground)
        self._fixed, self._settings = fixed_camera, settings
        self._pictures: deque[Image] = deque(maxlen=KEPT_PICTURES)  # The newest first.
        self._flows = np.zeros((KEPT_PICTURES, *cell_centres(*shape).shape), np.float32)
        self._intervals_s: deque[float] = deque(maxlen=KEPT_PICTURES - 1)
        self._homography_rate: NDArray[np.float64] = np.zeros((3, 3))  # A running mean.
        self._count = 0

    def propose(
        self, planes: Image, flow: GroundFlow, dt_s: float, held: Image
    ) -> Proposals | None:
        """None if the background no longer fits at all. Pixels set in `held` learn slowly."""
        settings, mixture = self._settings, self.foreground.mixture
        history = self._remember(planes, flow, dt_s)
        self.foreground.update(planes, dt_s, flow.back, held)
        now = Subtraction(planes, mixture.distance, mixture.shadow, self.foreground.noise)
        sigmas = settings.fixed_camera_sigmas if self._fixed else settings.moving_camera_sigmas
        mask = mean_above(now.distance, settings.most_sigmas * PER_SIGMA, int(sigmas * PER_SIGMA))
        if cv2.countNonZero(mask) > settings.most_foreground_share * mask.size:
            return None
        blobs, labels = find_blobs(mask, now, settings.blobs)
        if len(blobs):
            centres = (blobs["box"][:, :2] + blobs["box"][:, 2:]) / 2
            usual_motion = IDENTITY + self._homography_rate * dt_s
            blobs["parallax"] = parallax(usual_motion, centres, *mask.shape)
            score_blobs(blobs, labels, now, history, self._fixed, settings.classifier)
            if self._fixed:
                model = mixture.gaussians()
                remove_ghosts(blobs, labels, now, history.older, model, settings.ghosts)
            blobs = join_by_flow(blobs, history.last[0], planes[0], flow.back, settings.clusters)
        return Proposals(blobs, planes, mask)

    def _remember(self, planes: Image, flow: GroundFlow, dt_s: float) -> History:
        newest, self._count = self._count % KEPT_PICTURES, self._count + 1
        self._pictures.appendleft(planes)
        self._flows[newest] = flow.back
        if self._count > 1:
            self._intervals_s.appendleft(dt_s)
        step = flow.current_from_previous / flow.current_from_previous[2, 2] - IDENTITY
        steps = min(self._count, self._settings.parallax_steps)
        self._homography_rate += (step / dt_s - self._homography_rate) / steps
        ages_s = enumerate(accumulate(self._intervals_s or [dt_s]), 1)
        lag, age_s = min(ages_s, key=lambda each: abs(each[1] - self._settings.long_lag_s))
        last, older = (self._pictures[min(back, self._count - 1)] for back in (1, lag))
        return History(last, older, self._flows, newest, lag, age_s / dt_s)

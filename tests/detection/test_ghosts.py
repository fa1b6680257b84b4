import numpy as np

from onboard.detection.blobs import BlobSettings, Subtraction, find_blobs
from onboard.detection.ghosts import GhostSettings, remove_ghosts
from onboard.detection.mixture import MatchSettings, Mixture
from onboard.detection.mixture_layout import PER_SIGMA
from onboard.detection.settings import FIXED


def test_a_background_that_was_wrongly_taken_for_a_ghost_is_still_known():
    """A white van passes a dark door in a white wall."""
    mixture, patch = Mixture(64, 64, FIXED, MatchSettings()), np.s_[24:40, 24:40]
    van = np.full((3, 64, 64), 128, np.uint8)
    van[0] = 220
    door = van.copy()
    door[0][patch] = 40

    def sigmas(planes):
        mixture.update(planes, 1 / 30, gain=1, noise=2, held=0 * van[0], back_flow=None)
        return mixture.distance[patch].max() / PER_SIGMA

    for _ in range(60):
        sigmas(door)
    assert sigmas(van) > 10
    now = Subtraction(van, mixture.distance, mixture.shadow, 2.0)
    mask = (mixture.distance > 3 * PER_SIGMA) * np.uint8(255)
    blobs, labels = find_blobs(mask, now, BlobSettings())
    blobs["ring"] = van[:, :1, 0]
    remove_ghosts(blobs, labels, now, van, mixture.gaussians(), GhostSettings())

    assert sigmas(van) < 1
    assert sigmas(door) < 1

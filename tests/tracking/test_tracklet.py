import numpy as np
import pytest

from onboard.tracking.frame_input import FrameInput
from onboard.tracking.settings import TrackerTuning
from onboard.tracking.tracklet import Tracklet
from onboard.vision.camera_motion import NO_POINTS, CameraMotion
from tests.tracking.scene import Scene, box_around

STILL = CameraMotion(np.eye(3), NO_POINTS, NO_POINTS, (0, 0))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step_px", [0, 2])
def test_its_travel_is_how_far_the_box_has_come(seed, step_px):
    """Travel that drifts would replace the ground's history while the box lies on scenery."""
    scene, start = Scene(seed), np.array([104.0, 165.0])  # Drawn off centre, so it is refined.
    first = scene.frame(box_around(100, 160))
    tracklet = Tracklet(first, start, np.array([32.0, 48.0]), TrackerTuning())
    for i in range(1, 60):
        image = scene.frame(box_around(100 + step_px * i, 160))
        tracklet.update(FrameInput(image, 1 / 30, STILL, None, ()))

    assert tracklet.box.overlap(box_around(100 + step_px * 59, 160)) > 0.5
    assert tracklet.travel_px == pytest.approx(tracklet.centre - start, abs=0.01)

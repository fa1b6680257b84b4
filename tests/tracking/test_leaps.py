import cv2
import pytest

from onboard.tracking.tracker import Expected, Tracker
from tests.tracking.scene import Scene, box_around, sprite


def test_the_box_stays_on_course_when_a_twin_beside_it_matches_better():
    scene = Scene(2)
    dappled = cv2.addWeighted(scene.subject, 0.6, sprite(77, (70, 95, 130)), 0.4, 0)
    boxes = [box_around(80 + 3 * i, 160) for i in range(50)]
    tracker = Tracker(scene.frame(boxes[0]), boxes[0])
    for i, box in enumerate(boxes[1:], 1):
        twin = box._replace(x=box.x + 16, y=box.y + 16)
        frame = scene.frame(twin, other=(box, dappled)) if i > 30 else scene.frame(box)
        result = tracker.update(frame, expected=Expected(box, 30, 24.0))
    assert result.state == "tracking"
    assert result.box.overlap(boxes[-1]) > 0.6


@pytest.mark.parametrize("seed", range(4))
def test_a_twin_that_crosses_just_behind_does_not_draw_the_box_off(seed):
    scene, rider = Scene(seed), box_around(240, 160, 18, 44)
    tracker = Tracker(scene.frame(rider, pan=(0, 390)), rider)
    for i in range(1, 200):
        twin = rider._replace(x=rider.x + 60 - 0.6 * i, y=rider.y + 20)
        result = tracker.update(scene.frame(rider, twin, pan=(0, 390 - 3 * i)))
        assert result.box.overlap(rider) > 0.75

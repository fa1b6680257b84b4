"""All the vision at once, on a clip short enough for an emulator."""

from itertools import islice

import numpy as np

from bench.mover_scores import hit_rate, rows_of
from onboard.config import TrackerSettings
from onboard.files.video import VideoReader
from onboard.pipeline.messages import Select, VisionRequest
from onboard.pipeline.vision_frontend import VisionFrontend
from onboard.pipeline.warm_up import warm_up
from onboard.vision.image import Box, Frame


def test_a_car_is_tracked_and_found_as_a_mover(data):
    folder = data / "clips/uav123_car16_1"
    truth = np.loadtxt(folder / "groundtruth.txt", delimiter=",")[:50]
    reader, frontend = VideoReader(folder / "video.mp4"), VisionFrontend(TrackerSettings())
    request = VisionRequest(1, Select(*(truth[0] / (reader.size * 2)).tolist()))
    warm_up()

    results = [
        frontend.process(Frame(index, image, time_s, time_s), request)
        for index, (time_s, image) in enumerate(islice(reader, len(truth)))
    ]

    assert all(result.state == "tracking" for result in results)
    assert np.mean([r.box.overlap(Box(*box)) for r, box in zip(results, truth, strict=True)]) > 0.6
    assert all(result.flow is not None for result in results[1:])
    near = slice(25, None)  # Until then it comes straight on, and hardly moves in the picture.
    assert hit_rate([rows_of(result.movers) for result in results[near]], truth[near, None]) > 0.9

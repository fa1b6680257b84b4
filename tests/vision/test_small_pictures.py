import cv2
import numpy as np
import pytest

from onboard.vision.downsample import picture_shape, small_grey
from onboard.vision.planes import small_planes

SIZES = [(1280, 720), (1920, 1080), (640, 360), (333, 47), (33, 32)]


def noise(size, channels):
    """Mostly saturated colours, which would show an overflow."""
    levels = np.random.default_rng(0).integers(-100, 356, (*size[::-1], channels))
    return levels.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", SIZES)
def test_the_planes_are_opencvs_but_for_rounding(size, channels):
    image = noise(size, channels)

    planes = small_planes(image)

    bgr = cv2.resize(image[..., [0, 1, 2] if channels > 1 else [0] * 3], picture_shape(*size)[::-1])
    errors = planes - cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb).transpose(2, 0, 1).astype(int)
    assert np.abs(errors).max() <= 2
    assert np.abs(errors.mean(axis=(1, 2))).max() < 0.5


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", SIZES)
def test_the_grey_picture_is_a_blurred_mean_of_green_samples(size, channels):
    image = noise(size, channels)

    grey, frame_from_grey, _ = small_grey(image, 320 * 180)

    step, green = int(frame_from_grey[0, 0]), image[..., min(1, channels - 1)].astype(int)
    rows, columns = (step * np.arange(side) for side in grey.shape)
    total = sum(
        green[np.ix_(rows + j * step // 2, columns + i * step // 4)]
        for j in range(2)
        for i in range(4)
    )
    assert np.array_equal(grey, cv2.GaussianBlur(((total + 4) // 8).astype(np.uint8), (3, 3), 0))

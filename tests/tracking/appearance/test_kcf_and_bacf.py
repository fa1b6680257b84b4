import cv2
import numpy as np
import pytest

from onboard.tracking.appearance.bacf import Bacf
from onboard.tracking.appearance.colour_histogram import BINS
from onboard.tracking.appearance.dft import fourier, inverse, shifts, subpixel_peak
from onboard.tracking.appearance.kcf import Kcf, Template
from onboard.tracking.appearance.window import describe

MAPS = fourier(shifts())
TEXTURE = cv2.GaussianBlur(
    np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8), (0, 0), 1.5
)


def spectrum(right_px=0, down_px=0):
    window = TEXTURE[50 - down_px :, 50 - right_px :][:96, :96]
    return describe(window.transpose(2, 0, 1).copy(), np.full(BINS, 0.3, np.float32))[0]


@pytest.mark.parametrize("shift_px", [(0, 0), (6, -3), (-9, 10), (1, 2)])
def test_both_filters_find_a_shift_to_a_fraction_of_a_cell(shift_px):
    template = Template(spectrum())
    for each in (Kcf(template.mean), Bacf(template, np.array([8.0, 8.0]))):
        cells, _ = subpixel_peak(inverse(MAPS, each.detect(spectrum(*shift_px))))
        assert 4 * cells == pytest.approx(shift_px, abs=1)


def test_an_off_centre_sample_is_learnt_as_if_centred():
    template = Template(spectrum())
    template.update(spectrum(8, -4), np.array([2.0, -1.0]), 1.0)
    cells, _ = subpixel_peak(inverse(MAPS, Kcf(template.mean).detect(spectrum())))
    assert cells == pytest.approx((0, 0), abs=0.2)

import cv2
import numpy as np
import pytest

from onboard.tracking.appearance.patch import sample_patch


@pytest.mark.parametrize("side", [1, 16, 18, 127])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("centre", [(20.3, 17.6), (0.0, 0.0), (41.0, 33.0)])
def test_a_patch_is_the_bilinear_resampling_with_the_edges_repeated(channels, centre, side):
    image = np.random.default_rng(0).integers(0, 256, (33, 41, channels), np.uint8)
    step = np.array([0.7, 1.3])
    placing = np.column_stack([np.diag(step), np.subtract(centre, 0.5) - (side - 1) / 2 * step])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    theirs = cv2.warpAffine(image, placing, (side, side), None, flags, cv2.BORDER_REPLICATE)
    ours = sample_patch(image, np.array(centre), step, side).transpose(1, 2, 0)
    assert np.abs(ours - np.atleast_3d(theirs)[..., :3].astype(int)).max() <= 5

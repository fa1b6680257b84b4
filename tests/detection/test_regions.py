import cv2
import numpy as np
import pytest

from onboard.detection.regions import find_regions


@pytest.mark.parametrize("density", [0, 0.02, 0.3, 0.5, 1])
def test_regions_are_opencvs(density):
    mask = (np.random.default_rng(0).random((60, 80)) < density).astype(np.uint8) * 255

    labels, pixels, ends = find_regions(mask, 1, mask.size)

    count, expected = cv2.connectedComponents(mask)
    assert len(set(zip(labels.flat, expected.flat, strict=True))) == len(np.unique(expected))
    assert labels.max() == count - 1
    for label in range(1, count):
        listed = pixels[::-1, ends[label - 1] : ends[label]].T
        assert np.array_equal(listed, np.argwhere(labels == label))


@pytest.mark.parametrize(("least_area_px2", "most"), [(9, 400), (2, 10)])
def test_only_the_largest_regions_are_kept_and_in_order(least_area_px2, most):
    mask = (np.random.default_rng(0).random((60, 80)) < 0.3).astype(np.uint8) * 255

    labels, _, ends = find_regions(mask, least_area_px2, most)

    areas = np.sort(cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA])[::-1]
    expected = areas[areas >= least_area_px2][:most].tolist()
    assert np.diff(ends).tolist() == np.bincount(labels.ravel())[1:].tolist() == expected

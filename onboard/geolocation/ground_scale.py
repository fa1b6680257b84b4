"""How large a metre is in the picture, as the height and the lens imply."""

import numpy as np

from onboard.geolocation.fix import View
from onboard.geolocation.geolocator import Geolocator
from onboard.geometry.ground import Ground

BANDS = 8


def px_per_m(geolocator: Geolocator, view: View, ground: Ground) -> tuple[float, ...]:
    """In bands down the middle of the picture. NaN for one that shows no ground."""
    lens = view.lens
    points = [(lens.width / 2, (band + 0.5) / BANDS * lens.height, 0, 0) for band in range(BANDS)]
    offsets_m = geolocator.locate_many(points, view, ground) - view.position_ned_m
    return tuple((lens.fx / np.linalg.norm(offsets_m, axis=1).clip(1.0)).tolist())

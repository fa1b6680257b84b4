from math import atan, hypot

import pytest

from onboard.control.wind import Wind
from onboard.geometry.frames import rotation_from_euler, vec3
from onboard.geometry.pose import Pose


@pytest.mark.parametrize("drag_per_s", [0.15, 0.5])
def test_the_push_of_a_tail_wind_is_known_while_flying_with_it(drag_per_s):
    wind, wind_mps = Wind(), 8.0

    for tick in range(600):
        time_s = tick / 20
        speed_mps = min(max(time_s - 5, 0.0), wind_mps)
        thrust_mps2 = (0 < speed_mps < wind_mps) + drag_per_s * (speed_mps - wind_mps)
        attitude = rotation_from_euler(0, -atan(thrust_mps2 / 9.81), 0)
        wind.update(Pose(time_s, vec3(0, 0, 0), vec3(speed_mps, 0, 0), attitude, 0.0))

    assert hypot(*wind.drag_ned_mps2) < 0.05
    assert wind.push_mps2 == pytest.approx(drag_per_s * wind_mps, rel=0.15)
    upwind_mps = wind.fastest_mps(vec3(-1, 0, 0), 5.7, 1.0)
    assert upwind_mps == pytest.approx(5.7 / drag_per_s - wind_mps, rel=0.25)

"""How far the fixes have moved for reasons that are not the subject's motion."""

from typing import NamedTuple

from onboard.geolocation.online_calibration.state_model import GROUND
from onboard.geometry.frames import Floats, Vec3, vec3
from onboard.geometry.pose import Pose

MAX_SLIP_GAP_S = 0.5  # Between fixes, over which the velocity tells how far the aircraft flew.


class _Mark(NamedTuple):
    """What a fix rested on."""

    pose: Pose
    corrections: Floats
    level_m: float
    levelled_m: float
    jacobian: Floats
    on_water: bool


class Shifts:
    """The running sum of changes of calibration, and of slips in the aircraft's own position."""

    def __init__(self) -> None:
        self._last: _Mark | None = None
        self._sum_ned_m = vec3(0, 0, 0)

    def restart(self) -> None:
        """The next fix is not compared with the last."""
        self._last = None

    def add(
        self,
        pose: Pose,
        corrections: Floats,
        level_m: float,
        levelled_m: float,
        jacobian: Floats,
        on_water: bool,
    ) -> Vec3:
        """The sum, after a fix that has this Jacobian by the calibration's state.

        Its ray was cast to `level_m`, and `levelled_m` below a terrain file.
        """
        last = self._last
        self._last = _Mark(pose, corrections, level_m, levelled_m, jacobian, on_water)
        if last is None:
            return self._sum_ned_m
        before, changes = last.pose, corrections - last.corrections
        lower_m = level_m - last.level_m
        if on_water != last.on_water:
            lower_m += levelled_m - last.levelled_m
        slip_north_m = slip_east_m = slip_down_m = 0.0
        if abs(dt_s := pose.time_s - before.time_s) < MAX_SLIP_GAP_S:
            flown_m = (pose.velocity_ned_mps + before.velocity_ned_mps) * (dt_s / 2)
            slip_m = pose.position_ned_m - before.position_ned_m - flown_m
            slip_north_m, slip_east_m, slip_down_m = slip_m.tolist()
        changes[GROUND] += lower_m - slip_down_m
        north_m, east_m = (jacobian + last.jacobian).dot(changes).tolist()
        moved_m = vec3(slip_north_m + north_m / 2, slip_east_m + east_m / 2, 0)
        self._sum_ned_m = self._sum_ned_m + moved_m
        return self._sum_ned_m

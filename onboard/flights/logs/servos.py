"""A gimbal that the autopilot stabilises by servos logs their angles, whatever its flags say."""

from collections.abc import Mapping

import numpy as np

from onboard.flights.logs.log import Series, euler_rad

ARDUPILOT_SERVO = 1
PX4_AUX = 0
PX4_ALL_AXES, PX4_YAW_ONLY = 1, 2


def from_the_horizon(gimbal: Series, attitude: Series, parameters: Mapping[str, float]) -> Series:
    """The gimbal's angles as a `FlightLog` holds them, going by the autopilot's parameters."""
    axes = parameters.get("MNT_DO_STAB") if parameters.get("MNT_MODE_OUT") == PX4_AUX else None
    if parameters.get("MNT1_TYPE", parameters.get("MNT_TYPE")) == ARDUPILOT_SERVO:
        axes = PX4_ALL_AXES
    gimbal, attitude = gimbal.in_order(3), attitude.in_order(3)
    if axes not in (PX4_ALL_AXES, PX4_YAW_ONLY) or not len(gimbal) or not len(attitude):
        return gimbal
    angles_rad = gimbal.values[:, :3]
    if axes == PX4_ALL_AXES:
        from scipy.spatial.transform import Rotation

        tilts_rad = [
            np.interp(gimbal.time_s, attitude.time_s, attitude.values[:, i]) for i in (0, 1)
        ]
        turns = Rotation.from_euler("xy", np.transpose(tilts_rad))
        turns *= Rotation.from_euler("xyz", angles_rad)
        angles_rad = np.transpose(euler_rad(*turns.as_quat()[:, [3, 0, 1, 2]].T))
    return Series.of(gimbal.time_s, *angles_rad.T, False)

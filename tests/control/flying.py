"""An aircraft that is exactly where its setpoint is, to test the laws apart from the airframe."""

from math import inf

from onboard.control.bounds import Bounds, RunOn
from onboard.control.settings import Limits
from onboard.geometry.frames import rotation_from_euler, vec3
from onboard.geometry.pose import Pose

DT_S = 0.05
LIMITS = Limits()
RUN_ON = RunOn(1.0, 2.5)


def pose_at(position_m, velocity_mps=(0, 0, 0), yaw_rad=0.0, pitch_rad=0.0):
    attitude = rotation_from_euler(0, pitch_rad, yaw_rad)
    return Pose(0.0, vec3(*position_m), vec3(*velocity_mps), attitude, yaw_rad)


def obeying(setpoint):
    return pose_at(setpoint.position_ned_m, setpoint.velocity_ned_mps, setpoint.yaw_rad)


def bounds(radius_m=1000.0, height_m=inf, ground=lambda north, east: 0.0, limits=LIMITS):
    return Bounds(limits, RUN_ON, vec3(0, 0, 0), radius_m, height_m, ground)

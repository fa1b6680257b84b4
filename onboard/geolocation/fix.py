"""What geolocation makes of one frame: the camera's view, and a fix or a bearing."""

from dataclasses import dataclass, field
from typing import NamedTuple

from onboard.geometry.frames import Floats, Mat3, Vec3, vec3
from onboard.geometry.lens import Lens
from onboard.geometry.pose import Pose

Sides = tuple[float, float]  # Width and height.


@dataclass(frozen=True, slots=True)
class Fix:
    """The middle of the subject's footprint, by one frame. Covariances are north and east, m²."""

    time_s: float
    position_ned_m: Vec3
    covariance: Floats  # What differs from frame to frame, and so averages out.
    lasting_covariance: Floats  # What does not: calibration, the ground, the subject's shape.
    aircraft_sigma_m: float = 0.0  # The aircraft's own position error, on each axis.
    slope: tuple[float, float] = (0.0, 0.0)  # Metres down for each metre north and east.
    raw_ned_m: Vec3 | None = None  # The same ray cast with the configuration's values alone.
    # Running sums of how far changes of calibration, and slips in the aircraft's own position, have
    # moved the fixes. Their change from one fix to another is not the subject's motion.
    shifted_ned_m: Vec3 = field(default_factory=lambda: vec3(0, 0, 0))
    shifted_s: float = 0.0
    range_m: float = 0.0
    ray_ned: Vec3 = field(default_factory=lambda: vec3(0, 0, 1))
    size_m: Sides | None = None  # The box's at that range, where it may witness the range.


class Bearing(NamedTuple):
    """The line of sight to the middle of a box."""

    time_s: float
    camera_ned_m: Vec3
    ray_ned: Vec3
    height_rad: float  # From the box's top to its bottom.
    turn_covariance: Mat3  # Of the attitude's lasting error, about north, east and down.
    aircraft_sigma_m: float


class View(NamedTuple):
    """The camera as one row of a frame was exposed."""

    lens: Lens
    position_ned_m: Vec3
    ned_from_cam: Mat3
    pose: Pose
    steadied: bool  # The picture's motion has taken the noise out of the telemetry's attitude.

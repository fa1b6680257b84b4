"""Reads one boot's worth of the autopilot's messages into what the step knows of it."""

from math import cos, hypot, inf, isfinite, radians, sin

from onboard.control.autopilot import Autopilot
from onboard.geometry.frames import (
    Vec3,
    rotation_from_quaternion,
    vec3,
    wrap_pi,
)
from onboard.geometry.geodesy import UNKNOWN_ACCURACY_M, Origin
from onboard.link.clock import Clock
from onboard.link.codec import AUTOPILOT, Message, mavlink
from onboard.link.gimbal_attitude import gimbal_angles, yaw_is_from_north

ARDUPILOT_GUIDED = 4
PX4_OFFBOARD = 6 << 16

# A step beyond what the reported rates explain is the estimator's doing, not flight.
POSITION_JUMP_M = 1.5
YAW_JUMP_RAD = radians(8)
LONGEST_JUDGED_GAP_S = 0.5
FUTURE_S = 0.2
GIMBAL_RESENT_S = 0.07  # Longer than a poll at 20 Hz. Later, the same angles mean a still gimbal.
OUT_OF_REACH_S, TREE_CM = 3.0, 1500
ALWAYS_HEEDED_CM = 2500  # A shorter range may bear on the floor.
WORLD_M = 1e6

HEALTHY = (
    mavlink.ESTIMATOR_ATTITUDE | mavlink.ESTIMATOR_VELOCITY_HORIZ | mavlink.ESTIMATOR_POS_HORIZ_ABS
)


class Telemetry:
    """Updates an `Autopilot` from its messages, with their times on our clock."""

    def __init__(self, autopilot: Autopilot, clock: Clock) -> None:
        self._autopilot = autopilot
        self._clock = clock
        self._mode_known = self._had_fix = False
        self._reset_counter: int | None = None
        self._yaw: tuple[float, float, float] | None = None  # Boot time, angle and rate.
        self._motion: tuple[float, Vec3, Vec3] | None = None  # Boot time, position and velocity.
        self._tilt_rad = 0.0, 0.0
        self._out_of_reach_s = -inf
        self._mount = inf
        self._gimbal_heard: tuple[float, list[float]] = -inf, []
        self._had_rc = False
        self.rc_lost = False
        self.status: Message | None = None  # The newest SYS_STATUS.
        self._readers = {
            "HEARTBEAT": self._heartbeat,
            "CURRENT_MODE": self._current_mode,
            "SYS_STATUS": self._status,
            "EXTENDED_SYS_STATE": self._landed_state,
            "EKF_STATUS_REPORT": self._estimator,
            "ESTIMATOR_STATUS": self._estimator,
            "GPS_RAW_INT": self._gnss,
            "ODOMETRY": self._odometry,
            "ATTITUDE": self._attitude,
            "LOCAL_POSITION_NED": self._local_position,
            "GLOBAL_POSITION_INT": self._global_position,
            "HOME_POSITION": self._home,
            "DISTANCE_SENSOR": self._range,
            "GIMBAL_DEVICE_ATTITUDE_STATUS": self._gimbal,
        }

    @property
    def position_ned_m(self) -> Vec3 | None:
        """The newest, however old."""
        return self._motion[1] if self._motion else None

    def handle(self, message: Message, now_s: float) -> None:
        if reader := self._readers.get(message.get_type()):
            reader(message, now_s)

    def _measured_s(self, message: Message, now_s: float) -> float | None:
        """By the autopilot's clock and not by arrival, so that a backlog is seen to be old."""
        if self._clock.offset_s is None:
            return None
        time_s = message.time_boot_ms / 1e3 + self._clock.offset_s
        return time_s if time_s < now_s + FUTURE_S else None

    def _heartbeat(self, message: Message, now_s: float) -> None:
        autopilot = self._autopilot
        autopilot.armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        autopilot.failsafe = message.system_status in (
            mavlink.MAV_STATE_CRITICAL,
            mavlink.MAV_STATE_EMERGENCY,
            mavlink.MAV_STATE_FLIGHT_TERMINATION,
        )
        self._mode(message.custom_mode)

    def _current_mode(self, message: Message, now_s: float) -> None:
        if self._autopilot.firmware == "px4":
            self._mode(message.custom_mode)
            intended = message.intended_custom_mode == PX4_OFFBOARD
            self._autopilot.awaiting_stream = intended and not self._autopilot.in_guided_mode

    def _mode(self, custom_mode: int) -> None:
        autopilot = self._autopilot
        guided = custom_mode == (PX4_OFFBOARD if autopilot.firmware == "px4" else ARDUPILOT_GUIDED)
        # Neither a mode that we find it in nor PX4's own return to OFFBOARD is a person's act.
        if (
            guided
            and not autopilot.in_guided_mode
            and self._mode_known
            and not autopilot.awaiting_stream
        ):
            autopilot.mode_entries += 1
        if autopilot.in_guided_mode and not guided:
            autopilot.mode_exits += 1
        autopilot.in_guided_mode, self._mode_known = guided, True

    def _status(self, message: Message, now_s: float) -> None:
        # ArduPilot calls a lost receiver unhealthy, and PX4 calls it absent.
        present = (
            message.onboard_control_sensors_present & mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER
        )
        self._had_rc |= bool(present)
        self.rc_lost = self._had_rc and not present & message.onboard_control_sensors_health
        self.status = message

    def _landed_state(self, message: Message, now_s: float) -> None:
        self._autopilot.airborne = message.landed_state == mavlink.MAV_LANDED_STATE_IN_AIR

    def _estimator(self, message: Message, now_s: float) -> None:
        autopilot = self._autopilot
        resting = autopilot.firmware == "px4" and not autopilot.airborne  # It sets the flag then.
        coasting = message.flags & mavlink.ESTIMATOR_CONST_POS_MODE and not resting
        autopilot.navigating = message.flags & HEALTHY == HEALTHY and not coasting

    def _gnss(self, message: Message, now_s: float) -> None:
        fixed = message.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX
        self._had_fix |= fixed
        self._autopilot.gnss_lost = self._had_fix and not fixed
        if fixed and max(message.h_acc, message.v_acc) / 1e3 < UNKNOWN_ACCURACY_M:
            self._autopilot.position_sigma_m = message.h_acc / 1e3
            self._autopilot.altitude_sigma_m = message.v_acc / 1e3

    def _odometry(self, message: Message, now_s: float) -> None:
        if self._reset_counter not in (None, message.reset_counter):
            self._reset()
        self._reset_counter = message.reset_counter

    def _reset(self, yaw_jump_rad: float = 0.0) -> None:
        autopilot = self._autopilot
        autopilot.resets += 1
        autopilot.yaw_jumps_rad += yaw_jump_rad
        autopilot.poses.clear()
        autopilot.attitude_s = autopilot.position_s = -inf

    def _attitude(self, message: Message, now_s: float) -> None:
        time_s, boot_s = self._measured_s(message, now_s), message.time_boot_ms / 1e3
        roll, pitch, yaw = message.roll, message.pitch, message.yaw
        if time_s is None or not isfinite(
            roll + pitch + yaw + message.pitchspeed + message.yawspeed
        ):
            return
        level = max(cos(pitch), 0.2)
        yaw_radps = (message.pitchspeed * sin(roll) + message.yawspeed * cos(roll)) / level
        if self._yaw is not None:
            gap_s = boot_s - self._yaw[0]
            if gap_s <= 0:
                return
            jump_rad = wrap_pi(yaw - self._yaw[1] - gap_s * (yaw_radps + self._yaw[2]) / 2)
            if gap_s < LONGEST_JUDGED_GAP_S and abs(jump_rad) > YAW_JUMP_RAD + 0.5 * gap_s:
                self._reset(jump_rad)
        self._yaw, self._tilt_rad = (boot_s, yaw, yaw_radps), (roll, pitch)
        self._autopilot.poses.add_attitude(time_s, roll, pitch, yaw)
        self._autopilot.attitude_s = time_s

    def _local_position(self, message: Message, now_s: float) -> None:
        time_s, boot_s = self._measured_s(message, now_s), message.time_boot_ms / 1e3
        position = message.x, message.y, message.z
        velocity = message.vx, message.vy, message.vz
        if time_s is None or not hypot(*position, *velocity) < WORLD_M:
            return
        position_m, velocity_mps = vec3(*position), vec3(*velocity)
        if self._motion is not None:
            before_s, before_m, before_mps = self._motion
            gap_s = boot_s - before_s
            if gap_s <= 0:
                return
            jump_m = hypot(*(position_m - before_m - gap_s * (velocity_mps + before_mps) / 2))
            if jump_m > POSITION_JUMP_M + 2 * gap_s**2:
                self._reset()
        self._motion = boot_s, position_m, velocity_mps
        self._autopilot.poses.add_position(time_s, position_m, velocity_mps)
        self._autopilot.position_s = time_s

    def _global_position(self, message: Message, now_s: float) -> None:
        if self._motion is None or not abs(message.lat) + abs(message.lon) > 0:
            return
        boot_s, position_m, velocity_mps = self._motion
        since_s = message.time_boot_ms / 1e3 - boot_s
        lat_deg, lon_deg = message.lat / 1e7, message.lon / 1e7
        if abs(since_s) < 0.3 and abs(lat_deg) < 89.9 and abs(lon_deg) <= 180:
            here_m = position_m + since_s * velocity_mps
            self._autopilot.origin = Origin.from_pair(lat_deg, lon_deg, message.alt / 1e3, here_m)

    def _home(self, message: Message, now_s: float) -> None:
        if hypot(message.x, message.y, message.z) < WORLD_M:
            self._autopilot.home_ned_m = vec3(message.x, message.y, message.z)

    def _range(self, message: Message, now_s: float) -> None:
        if message.orientation != mavlink.MAV_SENSOR_ROTATION_PITCH_270:
            return
        if message.current_distance >= message.max_distance:
            self._out_of_reach_s = now_s
        reach_cm = message.max_distance
        if now_s - self._out_of_reach_s < OUT_OF_REACH_S:
            # While the ground is out of reach, what answers is only treetops.
            reach_cm = min(reach_cm, max(reach_cm - TREE_CM, ALWAYS_HEEDED_CM))
        valid = message.min_distance < message.current_distance < reach_cm
        time_s = self._measured_s(message, now_s)
        if valid and message.signal_quality != 1 and time_s is not None:
            upright = cos(self._tilt_rad[0]) * cos(self._tilt_rad[1])
            self._autopilot.poses.add_range(time_s, message.current_distance / 100 * upright)

    def _gimbal(self, message: Message, now_s: float) -> None:
        # A gimbal that speaks for itself stamps its messages by a clock of its own.
        own_clock = message.get_srcComponent() != AUTOPILOT
        time_s = now_s if own_clock else self._measured_s(message, now_s)
        if time_s is None or not 0.5 < hypot(*message.q) < 2:
            return
        # Of ArduPilot's mounts, numbered from 1, the first is the one that takes our commands.
        self._mount = min(self._mount, message.gimbal_device_id or inf)
        # It sends a polled gimbal's angles again with each new stamp, though they are no newer.
        heard_s, heard = self._gimbal_heard
        resent = message.q == heard and 0 <= time_s - heard_s < GIMBAL_RESENT_S
        if message.gimbal_device_id > self._mount or resent:
            return
        self._gimbal_heard = time_s, message.q
        reported, servos = rotation_from_quaternion(*message.q), self._autopilot.gimbal_servos
        angles = gimbal_angles(reported, yaw_is_from_north(message.flags), servos, self._tilt_rad)
        self._autopilot.poses.add_gimbal(time_s, *angles)

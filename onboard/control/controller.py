"""From the mode and the subject to a setpoint."""

from dataclasses import dataclass
from math import inf

from onboard.config.control import Authority, FollowSettings, Limits
from onboard.control.autopilot import Autopilot
from onboard.control.bounds import Bounds
from onboard.control.follow import FollowLaw, yaw_toward
from onboard.control.framing import Framing, Tilt
from onboard.control.gate import STILL, Gate, Setpoint, VelocityRequest
from onboard.control.keep_off import KeepOff
from onboard.control.modes import IN_CONTROL, Mode
from onboard.geometry.frames import Vec3, clamp, level_direction
from onboard.geometry.pose import Pose

PERIOD_S = 0.05
SLOWING_FROM_S, COAST_LIMIT_S = 0.4, 2.0  # Of a subject that is out of sight.


@dataclass(frozen=True, slots=True)
class Target:
    """The subject as predicted for now, and how the camera sees it."""

    position_ned_m: Vec3
    velocity_ned_mps: Vec3
    keep_off: KeepOff
    mount_yaw_rad: float
    hfov_rad: float
    view_rad: tuple[float, float] | None  # A fixed camera's top and bottom edges, below the nose.


class Controller:
    """Asks the follow law what the mode calls for, and passes that through the gate."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._gate: Gate | None = None
        self._law = FollowLaw()
        # The followed subject, placed from the aircraft, which no jump of the frame can move.
        self._remembered: KeepOff | None = None
        self._stepped_s = -inf
        self.retreating = False  # In a hold.

    @property
    def at_rest(self) -> bool:
        return self._gate is None or self._gate.at_rest

    @property
    def active_limit(self) -> str | None:
        return self._gate.active_limit if self._gate else None

    @property
    def framing(self) -> Framing:
        return self._law.framing

    def lead_room_rad(self, target: Target) -> float:
        """How far right of the subject the camera aims, to leave room ahead of it."""
        return self._law.shot.lead_room * target.hfov_rad

    def forget_position(self, yaw_jump_rad: float) -> None:
        if self._gate is not None:
            self._gate.forget_position(yaw_jump_rad)

    def step(
        self,
        mode: Mode,
        authority: Authority,
        follow: FollowSettings,
        *,
        autopilot: Autopilot,
        pose: Pose | None,
        bounds: Bounds | None,
        target: Target | None,
        may_engage: bool,
        now_s: float,
    ) -> Setpoint | None:
        dt_s, self._stepped_s = min(now_s - self._stepped_s, 1.0), now_s
        self.retreating = False
        if mode is not Mode.FOLLOW:
            self._law.framing = Framing()
        if mode not in (Mode.HOLD, Mode.FOLLOW):
            self._law, self._remembered = FollowLaw(), None
        elif pose is not None and (mode is Mode.FOLLOW or self._remembered):
            self._remember(target, pose, dt_s)

        if mode not in IN_CONTROL:
            self._gate = None
            # PX4 enters OFFBOARD only with a stream running, and unasked if it wants one.
            invited = mode is Mode.READY and may_engage and autopilot.firmware == "px4"
            if not invited or pose is None or autopilot.in_guided_mode or autopilot.awaiting_stream:
                return None
            self._gate = Gate(self._limits, pose, at_rest=True)
            return self._gate.setpoint

        if self._gate is None:
            if pose is None:
                return None
            self._gate = Gate(self._limits, pose)
        request = VelocityRequest()
        if pose is not None and bounds is not None:
            if mode is Mode.FOLLOW and target is not None:
                request = self._follow(self._gate, authority, follow, pose, bounds, target, dt_s)
            elif authority == "follow":
                request = self._hold(mode is Mode.HOLD and not autopilot.gnss_lost, pose, target)
        return self._gate.step(request, pose, bounds, dt_s)

    def _remember(self, target: Target | None, pose: Pose, dt_s: float) -> None:
        if target is not None:
            offset_m = target.keep_off.position_ned_m - pose.position_ned_m
            self._remembered = target.keep_off._replace(position_ned_m=offset_m)
        elif self._remembered is not None:
            offset_m, subject_mps, unseen_s = self._remembered
            offset_m = offset_m + dt_s * (subject_mps - pose.velocity_ned_mps)
            self._remembered = KeepOff(offset_m, subject_mps, unseen_s + dt_s)

    def _hold(self, may_move: bool, pose: Pose, target: Target | None) -> VelocityRequest:
        """Stop, but above the floor, and not in the path of a subject that is out of sight."""
        here_m, subject = pose.position_ned_m, target.keep_off if target else None
        if self._remembered is not None:
            offset_m = self._remembered.position_ned_m
            subject = self._remembered._replace(position_ned_m=here_m + offset_m)
        if subject is None or not may_move:
            return VelocityRequest(subject=subject, climbs=True)
        if self._remembered is None:  # It has yet to follow, and only keeps the distance.
            return VelocityRequest(STILL, subject=subject)
        retreat_mps = self._law.retreat_ned_mps(here_m, subject, self._limits.nearest_m)
        self.retreating = bool(retreat_mps.any())
        yaw_rad = self._yaw_toward(target, pose) if target and self.retreating else None
        return VelocityRequest(retreat_mps, yaw_rad, subject)

    def _follow(
        self,
        gate: Gate,
        authority: Authority,
        follow: FollowSettings,
        pose: Pose,
        bounds: Bounds,
        target: Target,
        dt_s: float,
    ) -> VelocityRequest:
        offset_m = target.position_ned_m - pose.position_ned_m
        yaw_rad = self._yaw_toward(target, pose)
        if authority != "follow":
            return VelocityRequest(yaw_rad=yaw_rad)

        forward_mps2 = -inf, inf
        smoothed_mps = self._law.smoothed_mps(target.velocity_ned_mps, dt_s)
        if target.view_rad is not None:
            tilt = Tilt(pose, bounds.wind, offset_m, target.view_rad)
            self.framing.update(tilt, smoothed_mps, dt_s)
            forward_mps2 = tilt.forward_mps2(gate.setpoint.velocity_ned_mps)
        velocity_mps = self._law.velocity_ned_mps(
            follow, gate.setpoint, target.position_ned_m, smoothed_mps, bounds, dt_s
        )
        if velocity_mps is not None:
            unseen_s = target.keep_off.unseen_s
            coast_fade = (COAST_LIMIT_S - unseen_s) / (COAST_LIMIT_S - SLOWING_FROM_S)
            # Slow down for a subject out of sight, but never in backing away from it.
            toward, _ = level_direction(offset_m)
            retreat_mps = min(float(velocity_mps @ toward), 0.0) * toward
            onward_mps = velocity_mps - retreat_mps
            if coast_fade < 1:  # Nor is a gap to a mere prediction made up by flying faster.
                flown_mps = level_direction(gate.setpoint.velocity_ned_mps)[1]
                coast_fade = min(coast_fade, flown_mps / max(level_direction(onward_mps)[1], 1e-6))
            velocity_mps = retreat_mps + clamp(coast_fade, 0.0, 1.0) * onward_mps
        return VelocityRequest(velocity_mps, yaw_rad, target.keep_off, forward_mps2)

    def _yaw_toward(self, target: Target, pose: Pose) -> float | None:
        return yaw_toward(
            target.position_ned_m - pose.position_ned_m,
            target.velocity_ned_mps - pose.velocity_ned_mps,
            target.mount_yaw_rad - self.lead_room_rad(target),
        )

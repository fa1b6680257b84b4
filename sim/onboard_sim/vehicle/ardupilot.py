"""ArduPilot Copter's GUIDED mode and failsafes."""

from cmath import phase
from math import radians
from typing import Any, ClassVar

from pymavlink.dialects.v20 import all as mavlink

from onboard_sim.vehicle.airframe import STEP_S, Demand, Tune
from onboard_sim.vehicle.firmware import Firmware, closing_mps
from onboard_sim.vehicle.setpoints import Received, Target

EKF_FAILSAFE_S = 7.5
FENCE_CEILING, FENCE_CIRCLE = 1, 2


class ArduPilot(Firmware):
    AUTOPILOT = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
    TUNE = Tune(
        position_gain_per_s=1.0,
        velocity_lag_s=0.55,
        acceleration_mps2=2.5,
        jerk_mps3=5.0,
        tilt_radps=25.0,
        tilt_rad=radians(30),
        climb_lag_s=0.3,
        climb_acceleration_mps2=1.1,
        yaw_gain_per_s=3.2,
        yaw_lag_s=0.14,
        yaw_rate_radps=radians(62),
    )
    MODES: ClassVar = {"guided": 4, "loiter": 5, "rtl": 6, "land": 9, "hold": 17}
    PARAMETERS: ClassVar = {
        "GUID_TIMEOUT": 0.5,
        "GUID_OPTIONS": 0,
        "WPNAV_SPEED": 1000.0,
        "WPNAV_ACCEL": 250.0,
        "FENCE_ENABLE": 0,
        "FENCE_TYPE": 7,
        "FENCE_ACTION": 1,
        "FENCE_RADIUS": 150.0,
        "FENCE_ALT_MAX": 100.0,
        "FENCE_ALT_MIN": -10.0,
        "FENCE_MARGIN": 2.0,
        "FS_THR_ENABLE": 1,
        "FS_EKF_ACTION": 1,
        "FS_GCS_ENABLE": 0,
        "FS_GCS_TIMEOUT": 5.0,
        "MAV_GCS_SYSID": 255,
        "MNT1_TYPE": 7,
    }
    STREAMS_HZ: ClassVar = {"HEARTBEAT": 1, "TIMESYNC": 0.1}
    REFUSED: ClassVar = dict.fromkeys(
        ("ESTIMATOR_STATUS", "ODOMETRY", "CURRENT_MODE"), mavlink.MAV_RESULT_DENIED
    )

    _velocity_only = False
    _breached = False

    def request_mode(self, mode: str, now_s: float) -> list[int]:
        if mode not in ("land", "hold") and self.estimator.without_gnss_s(now_s) > EKF_FAILSAFE_S:
            return [mavlink.MAV_RESULT_FAILED]
        self.enter(mode)
        return [mavlink.MAV_RESULT_ACCEPTED]

    def is_ground_station(self, heartbeat: Any) -> bool:
        return bool(heartbeat.get_srcSystem() == self.parameters["MAV_GCS_SYSID"])

    def accept(self, setpoint: Received, frame: int) -> None:
        if self.mode != "guided" or self.airframe.on_ground:
            return
        self.taking_off = False  # A setpoint cancels the climb.
        target = Target.of(setpoint)
        position = setpoint.position_ned_m is not None
        velocity = setpoint.velocity_ned_mps is not None
        acceleration = setpoint.acceleration_ned_mps2 is not None
        flown = velocity or position != acceleration
        if not (flown and setpoint.finite and frame == mavlink.MAV_FRAME_LOCAL_NED):
            target = Target()  # It stops, without a word.
        elif position and self._outside_fence(target):
            return  # Dropped, and the previous target stays.
        self._velocity_only = not position
        self.target, self.setpoint_at_s = target, setpoint.time_s

    def supervise(self, now_s: float) -> None:
        parameters, target = self.parameters, self.target
        if self.mode == "guided" and now_s - self.setpoint_at_s > parameters["GUID_TIMEOUT"]:
            target.velocity_mps = target.acceleration_mps2 = 0j
            target.sink_mps = target.yaw_rate_radps = 0.0
        if not self.armed:
            return
        no_position = self.estimator.without_gnss_s(now_s) > EKF_FAILSAFE_S
        silent = self.ground_station_silent_s(now_s) > parameters["FS_GCS_TIMEOUT"]
        failsafe = no_position or (silent and bool(parameters["FS_GCS_ENABLE"]))
        if failsafe and not self.failsafe:
            self.say("EKF variance" if no_position else "GCS Failsafe")
            self.enter("land" if no_position else "rtl")
        self.failsafe = failsafe
        breached = self._outside_fence(Target(self.estimator.position_m, self.estimator.down_m))
        if breached and not self._breached:
            self.say("Fence Breached")
            self.enter("rtl")
        self._breached = breached

    def guided_demand(self) -> Demand:
        target = self.target
        if self.airframe.on_ground:
            return Demand()
        if target.position_m is not None and target.down_m is not None:
            target.position_m += target.velocity_mps * STEP_S  # It advances P by V.
            target.down_m += target.sink_mps * STEP_S
        demand = self.track(target, self.parameters["WPNAV_SPEED"] / 100)
        if target.yaw_rad is None and not target.yaw_rate_radps and abs(demand.velocity_mps) > 1:
            travel = Target()
            travel.yaw_rad = phase(demand.velocity_mps)  # With no yaw, the nose leads.
            demand = demand._replace(yaw_rate_radps=self.track(travel, 0).yaw_rate_radps)
        return self._avoid_fence(demand) if self._velocity_only else demand

    def closing_mps(self, error_m: float) -> float:
        return closing_mps(
            error_m, self.TUNE.position_gain_per_s, 0.6 * self.TUNE.acceleration_mps2
        )

    def _fenced(self, kind: int) -> bool:
        return bool(self.parameters["FENCE_ENABLE"] and int(self.parameters["FENCE_TYPE"]) & kind)

    def _outside_fence(self, target: Target) -> bool:
        assert target.position_m is not None and target.down_m is not None
        far = abs(target.position_m - self.home_m) > self.parameters["FENCE_RADIUS"]
        high = self.home_down_m - target.down_m > self.parameters["FENCE_ALT_MAX"]
        return (far and self._fenced(FENCE_CIRCLE)) or (high and self._fenced(FENCE_CEILING))

    def _avoid_fence(self, demand: Demand) -> Demand:
        """It brakes for the fence only when flying a velocity alone."""
        outward_m = self.estimator.position_m - self.home_m
        if not (self._fenced(FENCE_CIRCLE) and outward_m):
            return demand
        outward = outward_m / abs(outward_m)
        room_m = self.parameters["FENCE_RADIUS"] - self.parameters["FENCE_MARGIN"] - abs(outward_m)
        excess_mps = (demand.velocity_mps / outward).real - closing_mps(room_m, 0.5, 1.0)
        return demand._replace(velocity_mps=demand.velocity_mps - max(excess_mps, 0) * outward)

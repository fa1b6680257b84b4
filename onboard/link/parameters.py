"""The autopilot's parameters that decide what happens if we die, and where its fence is."""

import struct
from math import inf, isfinite

from onboard.control.autopilot import Autopilot, Firmware
from onboard.control.bounds import RunOn
from onboard.link.codec import AUTOPILOT, Every, Message, Outbox, mavlink

NEEDED = {
    "ardupilot": ("GUID_TIMEOUT", "FENCE_ENABLE", "FENCE_TYPE", "FENCE_RADIUS", "FENCE_ALT_MAX"),
    "px4": ("COM_OBL_RC_ACT", "COM_OF_LOSS_T", "GF_ACTION", "GF_MAX_HOR_DIST", "GF_MAX_VER_DIST"),
}
OPTIONAL = {
    "ardupilot": ("WPNAV_ACCEL", "WP_ACC", "MNT1_TYPE"),
    "px4": ("MNT_MODE_OUT", "MNT_DO_STAB"),
}

LONGEST_TIMEOUT_S = 1.0
SHORTEST_TIMEOUT_S = 0.3  # Below this, one late setpoint is a failsafe.
PX4_HOLD = 5
SERVO_MOUNT, PX4_AUX = 1, 0
BRAKE_MPS2 = 2.5  # As both brake with stock settings, or better.
FENCE_HEIGHT, FENCE_CIRCLE = 1, 2  # Bits of FENCE_TYPE.


class Parameters:
    def __init__(self, firmware: Firmware) -> None:
        self._firmware = firmware
        self._names = (*NEEDED[firmware], *OPTIONAL[firmware])
        self.values: dict[str, float] = {}
        self._retry = Every(0.5)
        self._refresh = Every(5.0)  # A change made on another port is not always announced.

    def ask(self, outbox: Outbox, now_s: float) -> None:
        names: tuple[str, ...] = ()
        if self._refresh.due(now_s):
            names = self._names
        elif self._retry.due(now_s):
            names = tuple(name for name in NEEDED[self._firmware] if name not in self.values)
        for name in names:
            outbox.sender().param_request_read_send(outbox.system_id, AUTOPILOT, name.encode(), -1)

    def hear(self, message: Message, autopilot: Autopilot) -> None:
        if message.param_id not in self._names:
            return
        value = message.param_value
        if self._firmware == "px4" and message.param_type != mavlink.MAV_PARAM_TYPE_REAL32:
            # PX4 puts an integer's bytes in the float; ArduPilot converts its value.
            (value,) = struct.unpack("<i", struct.pack("<f", value))
        if isfinite(value):
            self.values[message.param_id] = value
        if all(name in self.values for name in NEEDED[self._firmware]):
            (self._apply_px4 if self._firmware == "px4" else self._apply_ardupilot)(autopilot)

    def _apply_ardupilot(self, autopilot: Autopilot) -> None:
        values = self.values
        brake_mps2 = values.get("WP_ACC", values.get("WPNAV_ACCEL", inf) / 100)
        self._set_run_on(autopilot, "GUID_TIMEOUT", min(max(brake_mps2, 0.5), BRAKE_MPS2))
        autopilot.gimbal_servos = "all" if values.get("MNT1_TYPE") == SERVO_MOUNT else None
        fences = int(values["FENCE_TYPE"]) if values["FENCE_ENABLE"] else 0
        autopilot.fence_radius_m = values["FENCE_RADIUS"] if fences & FENCE_CIRCLE else inf
        autopilot.fence_height_m = values["FENCE_ALT_MAX"] if fences & FENCE_HEIGHT else inf

    def _apply_px4(self, autopilot: Autopilot) -> None:
        values = self.values
        self._set_run_on(autopilot, "COM_OF_LOSS_T", BRAKE_MPS2)
        if values["COM_OBL_RC_ACT"] != PX4_HOLD:
            autopilot.parameter_problem = f"Set COM_OBL_RC_ACT to {PX4_HOLD} (Hold)"
        stabilised = values.get("MNT_DO_STAB") if values.get("MNT_MODE_OUT") == PX4_AUX else 0
        autopilot.gimbal_servos = "all" if stabilised == 1 else "yaw" if stabilised == 2 else None
        fenced = values["GF_ACTION"] != 0
        radius_m, height_m = values["GF_MAX_HOR_DIST"], values["GF_MAX_VER_DIST"]
        autopilot.fence_radius_m = radius_m if fenced and radius_m > 0 else inf
        autopilot.fence_height_m = height_m if fenced and height_m > 0 else inf

    def _set_run_on(self, autopilot: Autopilot, name: str, brake_mps2: float) -> None:
        timeout_s = self.values[name]
        autopilot.run_on = RunOn(max(timeout_s, SHORTEST_TIMEOUT_S), brake_mps2)
        safe = SHORTEST_TIMEOUT_S - 1e-6 <= timeout_s <= LONGEST_TIMEOUT_S
        fix = f"Set {name} to {SHORTEST_TIMEOUT_S:g} to {LONGEST_TIMEOUT_S:g} s"
        autopilot.parameter_problem = None if safe else fix

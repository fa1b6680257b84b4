"""PX4's ULog files, through pyulog."""

import contextlib
import io
from pathlib import Path

import numpy as np
from pyulog import ULog

from onboard.errors import InputError
from onboard.flights.logs.binary import MAX_ROWS, THINNED
from onboard.flights.logs.log import (
    HOME_ASSUMED,
    MAX_DURATION_S,
    FlightLog,
    Floats,
    Series,
    above_first_fix,
    euler_rad,
    start_of,
)
from onboard.flights.logs.servos import from_the_horizon

# The receiver in use, or else the first; each by PX4's newer name and its older one.
RECEIVER_TOPICS = "vehicle_gnss", "vehicle_gps_position", "sensor_gnss", "sensor_gps"
TOPICS = [
    "vehicle_attitude",
    "vehicle_global_position",
    *RECEIVER_TOPICS,
    "home_position",
    "gimbal_device_attitude_status",
]
FIELDS = {
    *("timestamp", "q[0]", "q[1]", "q[2]", "q[3]", "device_flags", "fix_type", "lat_lon_valid"),
    *("lat", "lon", "alt", "latitude_deg", "longitude_deg", "altitude_msl_m", "time_utc_usec"),
    "eph",
}
RENAMED = {
    "latitude": "latitude_deg",
    "longitude": "longitude_deg",
    "altitude_msl": "altitude_msl_m",
}
NO_GIMBAL = (
    "PX4 logs a gimbal's angles only if gimbal_device_attitude_status is listed in "
    "etc/logging/logger_topics.txt on its card. For this flight, use the ground station's .tlog."
)
FIX_3D = 3
YAW_LOCK, YAW_IN_VEHICLE_FRAME, YAW_IN_EARTH_FRAME = 16, 32, 64  # As in MAVLink.
ALTITUDE_DISAGREEMENT_M = 15.0

Table = dict[str, Floats]


def read(path: Path) -> FlightLog:
    try:
        # pyulog prints its complaints, and raises whatever a damaged file leads it to.
        with path.open("rb") as file, contextlib.redirect_stdout(io.StringIO()):
            ulog = ULog(file, TOPICS)
    except PermissionError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} is not a whole PX4 ULog ({error}). Copy it from the autopilot's card again."
        ) from error
    if not ulog.data_list:
        raise InputError(f"{path} has no position or attitude topics. Give the log of a flight.")
    try:
        return _flight_log(ulog)
    except KeyError as error:
        raise InputError(
            f"{path} has a topic without the field {error}: it is damaged, or has a layout that I "
            "do not know. Use the ground station's .tlog."
        ) from None


def _flight_log(ulog: ULog) -> FlightLog:
    tables: dict[str, Table] = {}
    warnings = []
    for topic in ulog.data_list:
        stride = len(topic.data["timestamp"]) // MAX_ROWS + 1
        if stride > 1:
            warnings = [THINNED]
        columns = {_field(key): values for key, values in topic.data.items()}
        with np.errstate(invalid="ignore"):
            table = {key: columns[key][::stride].astype(float) for key in FIELDS & {*columns}}
        table["time_s"] = (table["timestamp"] - ulog.start_timestamp) / 1e6
        tables.setdefault(topic.name, table)

    if ulog.file_corruption:
        warnings.append("The log is damaged in places, which are left out.")
    if lost_ms := sum(dropout.duration for dropout in ulog.dropouts):
        warnings.append(f"The logger dropped {lost_ms} ms of data.")
    if ulog.msg_info_dict.get("ver_hw") == "PX4_SITL":
        warnings.append("The flight is simulated (PX4 SITL).")

    position = _position(tables, warnings)
    attitude = gimbal = Series()
    if table := tables.get("vehicle_attitude", {}):
        attitude = Series.of(table["time_s"], *_angles_rad(table))
    if table := tables.get("gimbal_device_attitude_status", {}):
        flags = table["device_flags"].astype(int)
        locked = flags & (YAW_LOCK | YAW_IN_VEHICLE_FRAME) == YAW_LOCK
        from_north = locked | (flags & YAW_IN_EARTH_FRAME > 0)
        gimbal = Series.of(table["time_s"], *_angles_rad(table), from_north)
        gimbal = from_the_horizon(gimbal, attitude, ulog.initial_parameters)
    elif ulog.initial_parameters.get("MNT_MODE_IN", -1) >= 0:
        warnings.append(NO_GIMBAL)
    # The header's own span can be stretched by one stray timestamp in any topic.
    times_s = np.concatenate([position.time_s, attitude.time_s])
    duration_s = float(times_s[times_s < MAX_DURATION_S].max(initial=0))
    gnss, started = _receiver(tables), None
    if "time_utc_usec" in gnss:
        started = start_of(gnss["time_s"], gnss["time_utc_usec"] / 1e6)
    series = position, Series(), attitude, gimbal
    accuracy = Series.of(gnss["time_s"], gnss["eph"]) if "eph" in gnss else Series()
    return FlightLog(
        "ulog", duration_s, *series, warnings=tuple(warnings), started=started, accuracy_m=accuracy
    )


def _field(key: str) -> str:
    key = key.removeprefix("receiver.")  # `vehicle_gnss` nests the receiver's report.
    return RENAMED.get(key, key)


def _receiver(tables: dict[str, Table]) -> Table:
    return next((tables[name] for name in RECEIVER_TOPICS if name in tables), {})


def _angles_rad(table: Table) -> tuple[Floats, Floats, Floats]:
    return euler_rad(*(table[f"q[{part}]"] for part in range(4)))


def _position(tables: dict[str, Table], warnings: list[str]) -> Series:
    gnss = Series()
    if table := _receiver(tables):
        if "latitude_deg" in table:  # Since PX4 1.15.
            lat_deg, *rest = table["latitude_deg"], table["longitude_deg"], table["altitude_msl_m"]
        else:
            lat_deg, *rest = table["lat"] / 1e7, table["lon"] / 1e7, table["alt"] / 1e3
        lat_deg = np.where(table["fix_type"] >= FIX_3D, lat_deg, np.nan)
        gnss = Series.of(table["time_s"], lat_deg, *rest).in_order(0)

    if table := tables.get("vehicle_global_position", {}):
        time_s, lon_deg, alt_msl_m = table["time_s"], table["lon"], table["alt"]
        lat_deg = np.where(table.get("lat_lon_valid", 1), table["lat"], np.nan)
        if len(gnss):
            receiver = gnss.held_at(time_s)
            lat_deg[np.isnan(receiver[:, 0])] = np.nan
            apart_m = np.abs(alt_msl_m - receiver[:, 2])[np.isfinite(lat_deg)].max(initial=0)
            if apart_m > ALTITUDE_DISAGREEMENT_M:
                warnings.append(f"The fused altitude strays {apart_m:.0f} m from the receiver's.")
    elif len(gnss):
        warnings.append("There is no fused global position, so the GNSS receiver's own is used.")
        time_s, (lat_deg, lon_deg, alt_msl_m) = gnss.time_s, gnss.values.T
    else:
        return Series()

    if home := tables.get("home_position"):
        height_m = alt_msl_m - Series.of(home["time_s"], home["alt"]).held_at(time_s)[:, 0]
    else:
        height_m = above_first_fix(lat_deg, alt_msl_m)
        warnings.append(HOME_ASSUMED)
    return Series.of(time_s, lat_deg, lon_deg, alt_msl_m, height_m)

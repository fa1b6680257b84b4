"""Local north-east-down metres to and from latitude and longitude."""

from dataclasses import dataclass
from math import cos, pi, radians, sin, sqrt

from onboard.geometry.frames import Vec3, vec3

WGS84_RADIUS_M = 6378137.0
WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3
UNKNOWN_ACCURACY_M = 100.0  # Some receivers' drivers report the largest value instead.


def wrap_180(angle_deg: float) -> float:
    return (angle_deg + 180) % 360 - 180


def metres_per_degree(lat_deg: float, alt_m: float) -> tuple[float, float]:
    """Of latitude, and of longitude."""
    flattened = 1 - WGS84_ECCENTRICITY_SQUARED * sin(radians(lat_deg)) ** 2
    across_m = WGS84_RADIUS_M / sqrt(flattened)
    along_m = across_m * (1 - WGS84_ECCENTRICITY_SQUARED) / flattened
    return (along_m + alt_m) * pi / 180, (across_m + alt_m) * cos(radians(lat_deg)) * pi / 180


@dataclass(frozen=True, slots=True)
class Origin:
    """Where the local frame's zero is.

    As in the autopilots, the frame bends with the Earth: "down" is a plain difference of height,
    and "north" is true north everywhere, which a tangent plane's is not. The autopilots take the
    Earth for a sphere, which is out by up to 7 m in a kilometre: take the origin afresh with
    `from_pair` as the aircraft moves, and only true metres from the aircraft matter.
    """

    lat_deg: float
    lon_deg: float
    alt_msl_m: float

    @classmethod
    def from_pair(cls, lat_deg: float, lon_deg: float, alt_msl_m: float, ned_m: Vec3) -> "Origin":
        """The origin of the frame in which this place has these local coordinates."""
        return cls(lat_deg, lon_deg, alt_msl_m).shifted(-ned_m)

    def shifted(self, ned_m: Vec3) -> "Origin":
        return Origin(*self.geodetic(ned_m))

    def geodetic(self, ned_m: Vec3) -> tuple[float, float, float]:
        """Latitude, longitude, and height above sea level."""
        north_m, east_m, down_m = float(ned_m[0]), float(ned_m[1]), float(ned_m[2])
        lat_deg, midway_alt_m = self.lat_deg, self.alt_msl_m - down_m / 2
        for _ in range(3):  # The scales hold midway, which depends on the answer.
            per_lat, per_lon = metres_per_degree((self.lat_deg + lat_deg) / 2, midway_alt_m)
            lat_deg = self.lat_deg + north_m / per_lat
        return lat_deg, wrap_180(self.lon_deg + east_m / per_lon), self.alt_msl_m - down_m

    def ned(self, lat_deg: float, lon_deg: float, alt_msl_m: float) -> Vec3:
        per_lat, per_lon = metres_per_degree(
            (self.lat_deg + lat_deg) / 2, (self.alt_msl_m + alt_msl_m) / 2
        )
        return vec3(
            (lat_deg - self.lat_deg) * per_lat,
            wrap_180(lon_deg - self.lon_deg) * per_lon,
            self.alt_msl_m - alt_msl_m,
        )

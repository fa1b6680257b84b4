"""One estimate of the ground, from home, a terrain file, a rangefinder and the picture.

Each new batch of soundings is put to three witnesses: the reference (the terrain file, or else
home), the other sensor, and its own source's past. A source that two of them contradict is
dropped, unless it may have met a cliff. Until then both accounts are credible, and the limits hold
against the worse.
"""

from collections import deque
from itertools import compress, islice
from math import dist, exp, inf

import numpy as np

from onboard.geolocation.ground_reference import Account, GroundSettings, Reference
from onboard.geolocation.kriging import Soundings, Source
from onboard.geometry.frames import Vec3, clamp, vec3
from onboard.geometry.geodesy import Origin
from onboard.geometry.ground import Ground, GroundLevel, Terrain
from onboard.geometry.pose import Pose

NAMES = {
    Source.HOME: "home's height",
    Source.TERRAIN: "the terrain file",
    Source.RANGEFINDER: "the rangefinder",
    Source.PICTURE: "the picture",
}
SENSORS = Source.RANGEFINDER, Source.PICTURE
DEFAULTS = GroundSettings()


class _Sensor:
    """One sensor's recent soundings, and its standing among the other sources."""

    def __init__(self, kept_batches: int) -> None:
        self.batches: deque[Soundings] = deque(maxlen=kept_batches)
        # Its latest, which break with its past, but may be true.
        self.outliers: deque[Soundings] = deque(maxlen=kept_batches)
        self.opponent: Source | None = None  # The one other source that contradicts it.
        self.dropped = False
        self.strikes = 0  # Batches in a row that speak against its present standing.
        self.heard_s = -inf

    def settle(self, *, dropped: bool) -> None:
        """Its past is kept only if it is dropped now, and nobody had contradicted that past."""
        if not dropped or self.opponent is not None:
            self.batches.clear()
        # It may have lied for a while before it was found out, so no fall of the ground is kept.
        lowest_m = [batch.points_ned_m[:, 2].max() for batch in self.batches]
        kept = compress(self.batches, (down_m <= lowest_m[0] for down_m in lowest_m))
        self.batches = deque(kept, self.batches.maxlen)
        self.dropped, self.strikes, self.opponent = dropped, 0, None


class GroundEstimator:
    """Call `update` with each decision's pose, and `add` with the picture's soundings."""

    def __init__(
        self,
        home_ned_m: Vec3,
        origin: Origin,
        terrain: Terrain | None,
        settings: GroundSettings = DEFAULTS,
    ) -> None:
        self.reference = Reference(home_ned_m, origin, terrain, settings)
        self.revision = 0  # Rises whenever the estimate changes.
        self._settings = settings
        # Those that still stand. One that both sensors contradict gives way to the next.
        self._references = self.reference.sources
        self._sensors = {source: _Sensor(settings.kept_batches) for source in SENSORS}
        self._accounts: list[Account] = []  # The safest first.
        self._unmapped: Account | None = None  # What the sensors make of it without the file.
        self._step_down_m = inf  # The highest outlier.
        self._time_s, self._aircraft_ned_m = 0.0, home_ned_m
        self._fresh_sensors = 0  # Of those that nobody contradicts.
        self._crept_down_m = 0.0
        self._ranged: list[tuple[float, Vec3]] = []
        self._steady_m = inf, 0.0  # A range, and how far down the aircraft was as it began to hold.

    @property
    def surface(self) -> Ground:
        """The anchored terrain while that stands, and else level with home."""
        return self.reference.surface(self._references)

    @property
    def problems(self) -> list[str]:
        """For the pilot."""
        dropped = [source for source in self.reference.sources if source not in self._references]
        dropped += [source for source, sensor in self._sensors.items() if sensor.dropped]
        texts = [f"Ignoring {NAMES[source]}: the other heights contradict it" for source in dropped]
        if self.reference.problem is not None:
            texts.append(f"Ignoring the terrain file: {self.reference.problem}")
        doubts = [
            f"Height in doubt: {NAMES[source]} disagrees with the other heights"
            for source, sensor in self._sensors.items()
            if sensor.strikes >= self._settings.verdict_batches
        ]
        return texts + doubts[:1]

    def at(self, north_m: float, east_m: float) -> GroundLevel | None:
        """None off the terrain file."""
        settings, highest_m, lowest_m, first = self._settings, self._step_down_m, -inf, None
        for account in self._accounts:
            if (told := account.at(north_m, east_m, self._time_s)) is None:
                return None
            first, spread_m = first or told, settings.credible_sigmas * told[1]
            highest_m = min(highest_m, told[0] - spread_m)
            lowest_m = max(lowest_m, told[0] + spread_m)
        if first is None:
            return None
        down_m, sigma_m, surface_m = first
        # A wrong file would hide a slope until it had been outvoted.
        unmapped = self._unmapped if self._fresh_sensors else None
        if unmapped and (told := unmapped.at(north_m, east_m, self._time_s)):
            highest_m = min(highest_m, told[0])
        # Both sensors take treetops for the ground, where the reference may be right. A terrain
        # file that stands is credible however far a sensor has strayed from it, and unconfirmed.
        hidden_m = clamp(surface_m - down_m, 0.0, settings.canopy_m)
        beneath_m = max(surface_m, down_m) if Source.TERRAIN in self._references else down_m
        firm_m, lowest_m = down_m, max(lowest_m, beneath_m + hidden_m)
        if self._fresh_sensors < len(SENSORS):
            # Waves that run with the aircraft, or a long reading, would lead it into the ground.
            aircraft_m = self._aircraft_ned_m.item(2)
            discounted_m = aircraft_m + settings.lone_share * (down_m - aircraft_m)
            firm_m = min(down_m, max(surface_m, discounted_m))
        highest_m += min(self._crept_down_m, 0.0)
        lowest_m += max(self._crept_down_m, 0.0)
        return GroundLevel(down_m, sigma_m, firm_m, min(highest_m, firm_m), lowest_m)

    def creep(self, down_m: float, dt_s: float) -> None:
        """The altitude has changed by this much more than the vertical speed accounts for.

        Either may be wrong, so the ground is credible both ways, while no rangefinder measures it.
        """
        settings, ranged = self._settings, self._is_fresh(self._sensors[Source.RANGEFINDER])
        lasts_s = settings.range_window_s if ranged else settings.drift_lasts_s
        self._crept_down_m = self._crept_down_m * exp(-dt_s / lasts_s) + down_m

    def shift(self, origin: Origin, jump_ned_m: Vec3) -> None:
        """The aircraft's estimate of its position has jumped, and the ground round it has not."""
        self.reference.move(origin, jump_ned_m)
        self._ranged = []
        for sensor in self._sensors.values():
            shifted = (batch.shifted(jump_ned_m) for batch in sensor.batches)
            sensor.batches = deque(shifted, sensor.batches.maxlen)
            sensor.outliers.clear()
        self._refit()

    def update(self, pose: Pose, origin: Origin, altitude_sigma_m: float) -> None:
        """Take the aircraft's newest pose, with its rangefinder's reading."""
        settings, reference = self._settings, self.reference
        self._time_s, self._aircraft_ned_m = pose.time_s, pose.position_ned_m
        reference.move(origin)
        if not 0.8 < reference.drift_sigma_m / altitude_sigma_m < 1.2:
            reference.drift_sigma_m = altitude_sigma_m
            self._refit()
        if pose.range_down_m is not None:
            self._ranged.append((pose.time_s, pose.position_ned_m + vec3(0, 0, pose.range_down_m)))
            if abs(pose.range_down_m - self._steady_m[0]) > settings.steady_range_m:
                self._steady_m = pose.range_down_m, pose.position_ned_m.item(2)
        if self._ranged and pose.time_s - self._ranged[0][0] > settings.range_window_s:
            time_s, point_m = max(self._ranged, key=lambda ranged: ranged[1].item(2))
            variance_m2, self._ranged = np.array([[settings.range_sigma_m**2]]), []
            bias_m = settings.range_bias_sigma_m
            self.add(Soundings(Source.RANGEFINDER, time_s, point_m[None], variance_m2, bias_m))
        self._fresh_sensors = sum(
            self._is_fresh(sensor) for sensor in self._sensors.values() if sensor.opponent is None
        )
        for sensor in self._sensors.values():
            silent = pose.time_s - sensor.heard_s > settings.fresh_s
            if silent and sensor.outliers:
                sensor.outliers.clear()
                self._refit()

    def add(self, batch: Soundings) -> None:
        """Put a sensor's soundings to the witnesses, and believe them as far as they stand."""
        settings, source, sensor = self._settings, batch.source, self._sensors[batch.source]
        against = [witness for witness in self._witnesses() if self._contradicts(witness, batch)]
        north_m, east_m, down_m = batch.points_ned_m[0].tolist()
        level, sensor.heard_s = self.at(north_m, east_m), batch.time_s
        rise_m = level.down_m - down_m if level else 0.0
        agrees = not against and not (sensor.dropped and abs(rise_m) > settings.agreement_m)
        sensor.strikes = sensor.strikes + 1 if agrees == sensor.dropped else 0
        settled = sensor.strikes >= settings.verdict_batches
        if sensor.dropped and not settled:
            return
        # Ground does not move, so a sensor that changes its story of one place is wrong.
        impossible = source in against and self._recants(sensor, batch)
        outvoted = len(against) > 1
        if impossible or (outvoted and (rise_m < 0 or source not in against)):
            sensor.outliers.clear()
            if settled:
                sensor.settle(dropped=True)
        elif source in against and (outvoted or not settled):
            sensor.outliers.append(batch)
        else:
            if sensor.dropped or source in against:  # Nobody else objects any longer.
                sensor.settle(dropped=False)
            sensor.opponent = next((each for each in against if each is not source), None)
            sensor.batches.append(batch)
            sensor.outliers.clear()
        self._judge_references()
        self._refit()

    def _is_fresh(self, sensor: _Sensor) -> bool:
        age_s = self._time_s - sensor.batches[-1].time_s if sensor.batches else inf
        return age_s < self._settings.fresh_s

    def _witnesses(self) -> list[Source]:
        return [*self._references[:1], *(s for s in SENSORS if self._sensors[s].batches)]

    def _contradicts(self, witness: Source, batch: Soundings) -> bool:
        if witness in SENSORS:  # Without the terrain file, which would else vote twice.
            account = self.reference.account([], self._sensors[witness].batches)
        else:
            account = self.reference.account([witness, Source.HOME])
        return account.miss_sigmas(batch) > self._settings.gate_sigmas

    def _recants(self, sensor: _Sensor, batch: Soundings) -> bool:
        """Whether it has not moved on since it agreed, or has left even its outliers behind.

        A stuck range does the second, by rising with the aircraft. At speed that looks like a
        slope, but no slope matches a climb exactly.
        """
        settings, climbed_m = self._settings, self._steady_m[1] - self._aircraft_ned_m.item(2)
        if batch.source is Source.RANGEFINDER and climbed_m > settings.stuck_climb_m:
            return True
        travel_m = dist(sensor.batches[-1].points_ned_m[0, :2], batch.points_ned_m[0, :2])
        first_outliers = self.reference.account([], islice(sensor.outliers, 2))
        strayed = first_outliers.miss_sigmas(batch) > settings.gate_sigmas
        return strayed or travel_m < settings.step_travel_m

    def _judge_references(self) -> None:
        """Drop the reference that both sensors contradict, or take back one that neither does."""
        sensors, given = self._sensors.values(), self.reference.sources
        enough = self._settings.verdict_batches
        if all(s.opponent in self._references and s.strikes >= enough for s in sensors):
            del self._references[0]
            for sensor in sensors:
                sensor.opponent, sensor.strikes = None, 0
        elif len(self._references) < len(given):
            candidate = given[-len(self._references) - 1]
            batches = [batch for sensor in sensors for batch in sensor.batches]
            if batches and not any(self._contradicts(candidate, batch) for batch in batches):
                self._references.insert(0, candidate)

    def _disputes(self) -> list[tuple[Source, Source]]:
        witnesses = self._witnesses()
        return [
            (source, sensor.opponent)
            for source, sensor in self._sensors.items()
            if sensor.opponent is not None and sensor.opponent in witnesses
        ]

    def _refit(self) -> None:
        """One account if all agree; else one without each party to a dispute."""
        parties = sorted({source for dispute in self._disputes() for source in dispute})
        accounts = [self._account_without(source) for source in parties]
        north_m, east_m, _ = self._aircraft_ned_m.tolist()
        accounts.sort(key=lambda account: account.at(north_m, east_m, self._time_s) or (inf,))
        self._accounts = accounts or [self._account_without(None)]
        mapped = Source.TERRAIN in self._references
        self._unmapped = self._account_without(Source.TERRAIN) if mapped else None
        steps = [sensor.outliers[-1] for sensor in self._sensors.values() if sensor.outliers]
        self._step_down_m = float(min((s.points_ned_m[:, 2].min() for s in steps), default=inf))
        self.revision += 1

    def _account_without(self, left_out: Source | None) -> Account:
        references = [source for source in self._references if source is not left_out]
        sensors = [sensor for source, sensor in self._sensors.items() if source is not left_out]
        return self.reference.account(references, [b for sensor in sensors for b in sensor.batches])

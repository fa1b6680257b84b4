"""Runs the service's own vision and geolocation over a video and its log."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from statistics import mode
from typing import Any

from onboard.config import Config, TrackerSettings
from onboard.config.mount import MountSettings
from onboard.control.autopilot import Autopilot
from onboard.errors import InputError
from onboard.files.calibration import read_calibration
from onboard.files.output import require_distinct
from onboard.files.plugins import load_plugins
from onboard.files.terrain import load_terrain
from onboard.files.utc import dated, zoned
from onboard.files.video import VideoReader
from onboard.findings.caveat import Caveat
from onboard.flights.footage.motion import PictureMotion
from onboard.flights.footage.pointing import find_pointing
from onboard.flights.footage.synchronise import Angles
from onboard.flights.footage.telemetry import Supplied, Telemetry
from onboard.flights.footage.timing import Timing, find_timing
from onboard.flights.logs import read_log
from onboard.flights.logs.log import FlightLog, Series
from onboard.flights.outputs import OnProgress, Outputs, place_of, view_at, withheld
from onboard.flights.report.page import Extras
from onboard.flights.selection import select_box
from onboard.flights.trace import NOWHERE, Moment, Place, Trace
from onboard.geometry.frames import vec3
from onboard.geometry.lens import Lens
from onboard.geometry.photo import FULL_FRAME_DIAGONAL_MM
from onboard.pipeline.messages import VisionResult
from onboard.pipeline.seams import Plugins
from onboard.pipeline.subject_estimator import SubjectEstimator
from onboard.pipeline.vision_frontend import VisionFrontend
from onboard.video.overlay import annotated, place_caption
from onboard.video.reframing.reframer import Reframer
from onboard.vision.image import Box, Frame

USUAL_SHUTTER_S = 0.02  # Drone cameras take 10 to 30 ms, which is nearer than none.
NEARLY_ALL = 0.98  # Of the frames. A log that covers fewer gets a note.
MAX_CONTRADICTED = 0.2  # Of the frames. With more, those before and between are suspect too.
UNCOVERED = "The log has no pose for this time"


@dataclass(frozen=True)
class Footage:
    """A video, its log, and the user's options."""

    video: Path
    log: Path
    supplied: Supplied
    _: KW_ONLY
    config: Config | None = None
    calibration: Path | None = None
    hfov_deg: float | None = None
    terrain: Path | None = None
    mount_deg: Angles | None = None
    offset_s: float | None = None
    utc_offset_h: float | None = None  # Of a log whose clock names no zone.
    box: Box | None = None
    at_s: float = 0.0
    plugins: Plugins | None = None


def replay_footage(
    footage: Footage,
    out: Path,
    *,
    video: bool,
    on_progress: OnProgress,
    reframer: Reframer | None = None,
) -> dict[str, Any]:
    """Write the outputs, and return a summary. `on_progress` gets the stage and its share done."""
    run = _Run(footage, on_progress)
    inputs = [footage.video, footage.log, footage.calibration]
    require_distinct(footage.video, reframer.path if reframer else None)
    outputs = Outputs(out, run.reader.fps if video else None, inputs, run.reader.pixel_aspect)
    timing, mount = run.synchronise()
    with outputs:
        run.to_end(outputs, mount, timing.offset_s, reframer)
    if reframer:
        run.notes += reframer.write(lambda: (image for _, image in run.reader), on_progress)

    warnings = [warning for warning in run.log.warnings if warning not in run.log.gaps()]
    notes = [*timing.notes, *run.notes, *run.telemetry.notes, *warnings]
    started = zoned(run.log.started, footage.utc_offset_h)
    started = started and started + timedelta(seconds=timing.offset_s)
    subtitle = f"With {footage.log.name}" + (f", from {dated(started)}" if started else "")
    extras = Extras(footage.video.name, subtitle, [timing.sentence, *notes], started=started)
    findings = outputs.finish(extras, all_movers=footage.box is None)
    found = timing.alignment
    return {
        "summary": timing.sentence,
        "notes": notes,
        "offset_s": timing.offset_s,
        "offset_sigma_s": found.offset_sigma_s if found and found.is_sure else None,
        "mount_deg": timing.mount_deg,
        "movers": len(outputs.trace.movers),
        **findings,
    }


class _Run:
    def __init__(self, footage: Footage, on_progress: OnProgress) -> None:
        """Opens every input, so that a bad one is refused before any work."""
        self._footage, self._on_progress, config = footage, on_progress, footage.config
        self.reader, self.log = VideoReader(footage.video), read_log(footage.log)
        self._selection = footage.box and select_box(footage.box, self.reader.size)
        terrain_path = footage.terrain or (config.terrain if config else None)
        terrain = load_terrain(terrain_path) if terrain_path else None
        try:
            self.telemetry = Telemetry(self.log, footage.supplied, terrain)
        except InputError as error:
            raise InputError(f"{footage.log}: {error}") from None
        self._has_fitted_angles = self.telemetry.lacks_angles
        self._lens, self.notes = _lens(footage, self.reader)
        self._lens = _with_digital_zoom(self._lens, self.log, self.notes)
        settings = config.tracker if config else TrackerSettings()
        plugins = load_plugins(config, footage.plugins)
        self._frontend = VisionFrontend(settings, plugins=plugins)
        self._caveat = Caveat(
            has_detector=bool(plugins.detector), seeks_movers=settings.detect_movers
        )

    def synchronise(self) -> tuple[Timing, MountSettings]:
        """Where the video lies in the log, and how its camera is mounted."""
        config, telemetry = self._footage.config, self.telemetry
        mount = config.mount if config else MountSettings(rolling_shutter_s=USUAL_SHUTTER_S)
        if config is None:
            self.notes.append(
                f"The shutter is taken to roll in {USUAL_SHUTTER_S} s; --config can set it."
            )
        has_gimbal, mount_deg = len(telemetry.gimbal) > 0, self._footage.mount_deg
        is_configured = config and mount.gimbal == has_gimbal and mount.pitch_deg is not None
        if mount_deg is None and is_configured:
            mount_deg = mount.angles_deg
        elif mount_deg is None and has_gimbal:
            mount_deg = 0.0, 0.0, 0.0
        picture = PictureMotion(self._lens, mount.rolling_shutter_s)
        timing = find_timing(
            self.reader,
            picture,
            self.log,
            telemetry,
            offset_s=self._footage.offset_s,
            mount_deg=mount_deg,
            on_frame=self._counter("Synchronising"),
        )
        if telemetry.lacks_angles:
            self._find_angles(picture, timing.offset_s)
        angles = dict(zip(("roll_deg", "pitch_deg", "yaw_deg"), timing.mount_deg, strict=True))
        # A rough velocity cannot tell the errors of a rough lens from those of the ground's height.
        is_separable = any(self._lens.distortion) or not telemetry.velocity_is_rough
        calibrates = mount.self_calibrate and telemetry.is_lively and is_separable
        found = angles | {"gimbal": has_gimbal, "self_calibrate": calibrates}
        return timing, mount.model_copy(update=found)

    def _find_angles(self, picture: PictureMotion, offset_s: float) -> None:
        on_frame, zoom = self._counter("Finding the heading"), self.log.zoom
        for _ in picture.watch(self.reader, Series(zoom.time_s - offset_s, zoom.values)):
            on_frame()
        found = find_pointing(picture, self.telemetry, offset_s)
        self.telemetry.set_angles(found.gimbal_rad, found.sigmas_rad, found.ground_lower_m)
        self.notes.append(found.note)

    def to_end(
        self, outputs: Outputs, mount: MountSettings, offset_s: float, reframer: Reframer | None
    ) -> None:
        footage, telemetry = self._footage, self.telemetry
        autopilot = Autopilot(navigating=True, origin=telemetry.origin, home_ned_m=vec3(0, 0, 0))
        estimator = SubjectEstimator(mount, lambda size: self._lens, autopilot)
        on_frame, covered, index = self._counter("Replaying"), 0, 0
        contradictions: list[str] = []  # One for each frame that had one.
        outputs.caveat, thumbnails = self._caveat, outputs.findings.thumbnails
        for index, (time_s, image) in enumerate(self.reader):
            log_s = time_s + offset_s
            stamp_s = log_s + mount.delay_s  # Which the geolocator takes off again.
            autopilot.poses, ground = telemetry.poses_around(log_s), telemetry.ground_at(log_s)
            autopilot.position_sigma_m = telemetry.accuracy_m(log_s)
            if self._selection and time_s >= footage.at_s:
                estimator.select(self._selection, stamp_s)
                self._selection = None
            frame = Frame(index, image, stamp_s, stamp_s)
            result = self._frontend.process(frame, estimator.vision_request(stamp_s))
            estimator.perceive(result, ground, stamp_s)
            if index == 0 and estimator.geolocator and telemetry.velocity_is_rough:
                estimator.geolocator.expect_rough_velocity()
            moment = _moment(time_s, log_s, result, estimator, telemetry)
            covered += moment.reason != UNCOVERED
            geolocator = estimator.geolocator
            lower_m = geolocator.calibration.ground_offset_m if geolocator else 0.0
            widened = partial(telemetry.doubt_at(log_s, lower_m).widened, aircraft=moment.aircraft)
            if contradiction := self._contradiction(estimator):
                contradictions.append(contradiction)
                moment = moment._replace(subject=NOWHERE, reason=contradiction)
                outputs.trace.add(moment, [contradiction])
            else:
                moment = moment._replace(subject=widened(moment.subject))
                outputs.trace.add(moment)
                movers = [
                    replace(mover, error_m=widened(place_of(mover, ground)).error_m)
                    for mover in estimator.movers
                ]
                outputs.add_movers(time_s, movers, ground)
                outputs.findings.add_movers(time_s, movers)
            thumbnails.cut(thumbnails.wanted(result.movers, result.size, time_s), image)
            if pose := autopilot.poses.at(log_s):
                outputs.caveat.add(estimator.person_px(pose, moment.height_m))
            if outputs.backdrop.wants(time_s) and (
                view := view_at(stamp_s, estimator, autopilot.poses, ground)
            ):
                outputs.backdrop.add(time_s, image, view)
            if outputs.fps:
                outputs.add_picture(time_s, annotated(image, result, *_captions(moment)))
            if reframer:
                reframer.add(index, stamp_s, estimator, autopilot.poses)
            on_frame()
        if self._selection:
            raise InputError(f"{footage.video} has no frame as late as --at {footage.at_s:g}.")
        if not covered:
            raise InputError(
                f"At an offset of {offset_s:g} s, {footage.log} has no pose for any frame. "
                f"It runs from 0 to {self.log.duration_s:.1f} s: check --offset."
            )
        if covered < NEARLY_ALL * index:
            self.notes.append(f"The log covers only {covered / (index + 1):.0%} of the video.")
        self._note_doubts(contradictions, covered, outputs.trace)

    def _contradiction(self, estimator: SubjectEstimator) -> str | None:
        """Angles that were fitted to the picture have been weighed against it already."""
        geolocator = estimator.geolocator
        return geolocator.contradiction if geolocator and not self._has_fitted_angles else None

    def _note_doubts(self, contradictions: list[str], covered: int, trace: Trace) -> None:
        if (share := len(contradictions) / covered) > MAX_CONTRADICTED:
            raise InputError(
                f"The picture contradicts {self._footage.log} for {share:.0%} of the video, so no "
                f"positions are written. {mode(contradictions)}. Here that means --offset, "
                "--mount, --heading, --pitch, and --hfov or --calibration."
            )
        if contradictions:
            self.notes.append(withheld(mode(contradictions)))
        if self._footage.box and not trace.subject.pieces():
            self.notes.append(f"The subject was never placed. {trace.changes[-1].reason}.")

    def _counter(self, stage: str) -> Callable[[], None]:
        frames, total = count(1), self.reader.frame_count or math.inf
        return lambda: self._on_progress(stage, next(frames) / total)


def _lens(footage: Footage, video: VideoReader) -> tuple[Lens, list[str]]:
    path, hfov_deg = footage.calibration, footage.hfov_deg
    if path is None and hfov_deg is None and footage.config:
        path, hfov_deg = footage.config.lens.calibration, footage.config.lens.hfov_deg
    if path is not None:
        calibration = read_calibration(path)
        return calibration.lens(video.size, video.pixel_aspect), list(calibration.notes)
    if hfov_deg is None:
        raise InputError("The lens is unknown. Give --calibration FILE, or else --hfov DEGREES.")
    lens = Lens.from_fov(*video.size, hfov_deg)
    return replace(lens, fy=lens.fx * video.pixel_aspect), []


def _with_digital_zoom(lens: Lens, log: FlightLog, notes: list[str]) -> Lens:
    """The lens is for the widest view in the log, unless it is plainly the unzoomed camera's."""
    if not log.digital_zoom > 1:
        return lens
    given_mm = FULL_FRAME_DIAGONAL_MM / math.hypot(lens.width / lens.fx, lens.height / lens.fy)
    is_unzoomed = given_mm < log.focal_mm / math.sqrt(log.digital_zoom)
    notes.append(
        f"The digital zoom is never under {log.digital_zoom:g}. By its focal length, the lens that "
        f"you gave is taken to be {'without' if is_unzoomed else 'with'} that zoom."
    )
    return lens.zoomed(log.digital_zoom) if is_unzoomed else lens


def _moment(
    time_s: float,
    log_s: float,
    result: VisionResult,
    estimator: SubjectEstimator,
    telemetry: Telemetry,
) -> Moment:
    state = "" if result.box is None else result.state
    confidence = result.confidence if state else math.nan
    pose, origin = telemetry.poses_around(log_s).at(log_s), telemetry.origin
    if pose is None:
        return Moment(time_s, "", UNCOVERED, state, confidence=confidence)
    assert estimator.geolocator
    subject, _ = estimator.reported(estimator.geolocator.exposed_s(result.stamp_s))
    doubt = estimator.doubt(subject, pose.position_ned_m, result.arrived_s)
    place, distance_m = NOWHERE, math.nan
    if subject is not None:
        place = Place(*origin.geodetic(subject.position_ned_m), subject.error_m)
        distance_m = math.dist(subject.position_ned_m[:2], pose.position_ned_m[:2])
    aircraft = Place(*origin.geodetic(pose.position_ned_m))
    ground_m = telemetry.ground_at(log_s).down_m(*pose.position_ned_m[:2].tolist())
    reason = (doubt or "Subject placed") if state else "Mapping movers"
    return Moment(
        time_s,
        "",
        reason,
        state,
        aircraft=aircraft,
        yaw_rad=pose.yaw_rad,
        subject=place,
        distance_m=distance_m,
        confidence=confidence,
        height_m=math.nan if ground_m is None else ground_m - pose.position_ned_m[2],
        speed_mps=math.hypot(*pose.velocity_ned_mps[:2]),
    )


def _captions(moment: Moment) -> tuple[str, str]:
    lat_deg, lon_deg, _, error_m = moment.subject
    if math.isnan(lat_deg):
        return moment.reason, ""
    return place_caption(lat_deg, lon_deg, error_m), f"{moment.distance_m:.0f} m"

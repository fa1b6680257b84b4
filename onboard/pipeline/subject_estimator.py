"""From sightings to the subject's place on the ground, and back to where to look for it."""

from collections.abc import Callable
from math import dist, hypot, inf

import numpy as np

from onboard.config.mount import MAX_DELAY_S, MountSettings
from onboard.control.autopilot import Autopilot
from onboard.control.controller import COAST_LIMIT_S
from onboard.geolocation.geolocator import Fix, FlowSample, Geolocator, Refusal
from onboard.geolocation.ground_scale import px_per_m
from onboard.geolocation.kriging import Soundings
from onboard.geolocation.mover_filter import GroundMover, GroundMovers
from onboard.geolocation.size_witness import SizeWitness
from onboard.geolocation.subject_filter import Subject, SubjectFilter
from onboard.geolocation.triangulation import Triangulator
from onboard.geometry.frames import Vec3, level_direction
from onboard.geometry.ground import Ground
from onboard.geometry.lens import Lens
from onboard.geometry.pose import Pose
from onboard.geometry.sight import person_px, radius_95_m
from onboard.pipeline.messages import Select, VisionRequest, VisionResult
from onboard.tracking.tracker import Expected
from onboard.vision.image import Box

FRAME_AGE_LIMIT_S = 0.35  # With a decision's period, a frozen camera means a stop within 0.5 s.
CONFIRM_S = 0.4
CONFIRM_GAP_S = 0.25
PREDICT_S = 10.0  # A place guessed for longer than this is not reported.
SELECTION_WAIT_S = 1.0  # Later than this, something else is under the selection.
# A radius of more than this share of the range is too uncertain to follow. A hover, which has seen
# no slope yet, reaches it about five heights away.
LOOSEST_RANGE = 0.75
MOVERS_EVERY_S = 0.09
SCALE_EVERY_S = 1.0
SUBJECT_LOST = "Subject lost"


class SubjectEstimator:
    """Turns each frame's result into the subject and the movers on the ground."""

    def __init__(
        self,
        mount: MountSettings,
        lens_for: Callable[[tuple[int, int]], Lens],
        autopilot: Autopilot,
    ) -> None:
        self.geolocator: Geolocator | None = None  # Once the picture's size is known.
        self.lens_problem: str | None = None
        self.sighting: VisionResult | None = None
        self.latency_s: float | None = None
        self.movers: tuple[GroundMover, ...] = ()
        self.selection: Select | None = None
        self.selection_problem: str | None = None
        self._mount, self._lens_for, self._autopilot = mount, lens_for, autopilot
        self._filter = SubjectFilter()
        self._selection_id = 0
        self._selected_s = -inf
        self._movers_s = self._scale_s = -inf
        self._px_per_m: tuple[float, ...] = ()
        self._forget_subject()
        self.forget_places()

    def select(self, selection: Select | None, now_s: float) -> None:
        self.selection, self._selected_s, self.selection_problem = selection, now_s, None
        self._selection_id += 1
        self._forget_subject()

    def forget_places(self) -> None:
        """The autopilot's frame has jumped, which must not be taken for the subject's motion."""
        if self.fix and (subject := self._filter.at(self.fix.time_s)):
            self._forget_subject(hypot(*subject.velocity_ned_mps))
        self._ground_movers, self.movers = GroundMovers(), ()
        self._triangulator = Triangulator()
        if self.geolocator is not None:
            self.geolocator.reset()

    def _forget_subject(self, known_speed_mps: float = inf) -> None:
        self._filter.reset(known_speed_mps)
        self._triangulator, self._size = Triangulator(), SizeWitness()
        self.fix: Fix | None = None
        self.seen_s = self._steady_since_s = -inf  # By arrival.
        self._refusal: str | None = None
        self._box = Box(0, 0, 0, 0)
        self._range_m = 1.0
        # From it to the aircraft, if it was last seen at the picture's bottom edge.
        self.beneath_course: Vec3 | None = None

    @property
    def subject_sighting(self) -> VisionResult | None:
        """The newest sighting, if it is of the present selection."""
        sighting = self.sighting
        current = sighting is not None and sighting.selection_id == self._selection_id
        return sighting if current and self.selection is not None else None

    def vision_request(self, stamp_s: float) -> VisionRequest:
        expected = self._expected(stamp_s)
        return VisionRequest(self._selection_id, self.selection, expected, self._px_per_m)

    def _expected(self, stamp_s: float) -> Expected | None:
        geolocator, poses = self.geolocator, self._autopilot.poses
        if geolocator is None or self.fix is None:
            return None
        exposed_s = geolocator.exposed_s(stamp_s)
        subject, pose = self.subject(exposed_s), poses.at(exposed_s)
        if subject is None or pose is None:
            return None
        centre_px = geolocator.project(subject.position_ned_m, stamp_s, poses)
        if centre_px is None:
            return None
        range_m = max(_apart_m(subject.position_ned_m, pose.position_ned_m), 1.0) / pose.zoom
        w, h = (side * self._range_m / range_m for side in self._box[2:])
        box = Box(centre_px[0] - w / 2, centre_px[1] - h / 2, w, h)
        px_per_m = geolocator.lens.fx / range_m
        speed_mps = hypot(*subject.velocity_ned_mps.tolist())
        return Expected(box, px_per_m * subject.relative_error_m, px_per_m, speed_mps)

    def perceive(self, sighting: VisionResult, ground: Ground, now_s: float) -> Soundings | None:
        """Now and then, returns what the picture has shown of the ground."""
        if self.sighting is None or sighting.size != self.sighting.size:
            self._fit_lens(sighting.size)
        flow, before = sighting.flow, self.sighting
        if flow is None and before is not None and before.stamp_s < sighting.stamp_s:
            frames = sighting.frame_index - before.frame_index
            flow = FlowSample.blank(before.stamp_s, sighting.stamp_s, frames)
        self.sighting, self.latency_s = sighting, now_s - sighting.arrived_s
        mine = self.subject_sighting
        if mine is not None and mine.box is None:
            self._drop("Nothing to track there. Select again")
        geolocator, autopilot = self.geolocator, self._autopilot
        if geolocator is None:
            return None
        if not autopilot.navigating or autopilot.home_ned_m is None:
            self._refusal, self.movers = "the autopilot has no position", ()
            return None
        geolocator.accuracy_m, soundings = autopilot.position_sigma_m, None
        box = mine.box if mine is not None and mine.state == "tracking" else None
        if flow is not None:
            flow = flow.clear_of(box, sighting.size[0]) if box else flow
            soundings = geolocator.calibrate(flow, autopilot.poses, ground)
        if box is not None:
            self._measure(geolocator, box, sighting, ground)
        elif mine is not None:
            self._filter.miss()
        self._place_movers(geolocator, sighting, ground)
        if sighting.stamp_s - self._scale_s >= SCALE_EVERY_S:
            self._scale_s = sighting.stamp_s
            view = geolocator.view(sighting.stamp_s, autopilot.poses)
            self._px_per_m = px_per_m(geolocator, view, ground) if view else ()
        return soundings

    def expire_selection(self, now_s: float) -> None:
        waiting = self.selection is not None and self.subject_sighting is None
        if waiting and now_s - self._selected_s > SELECTION_WAIT_S:
            self._drop("No picture to select from. Select again")

    def _drop(self, problem: str) -> None:
        """Stop tracking. Where the subject was last seen is kept, to keep the distance from."""
        self.selection, self.selection_problem = None, problem
        self._selection_id += 1

    def _fit_lens(self, size: tuple[int, int]) -> None:
        try:
            self.geolocator, self.lens_problem = Geolocator(self._lens_for(size), self._mount), None
        except ValueError as error:
            self.geolocator, self.lens_problem = None, str(error)

    def _measure(
        self, geolocator: Geolocator, box: Box, sighting: VisionResult, ground: Ground
    ) -> None:
        poses = self._autopilot.poses
        fix = geolocator.locate(box, sighting.stamp_s, poses, ground)
        self._refusal = fix.reason if isinstance(fix, Refusal) else None
        weak = isinstance(fix, Refusal) or radius_95_m(fix.lasting_covariance) > (
            LOOSEST_RANGE * fix.range_m
        )
        if weak and (bearing := geolocator.bearing(box, sighting.stamp_s, poses)):
            self._triangulator.add(bearing)
        if isinstance(fix, Refusal) or not self._filter.update(fix):
            if self._filter.leapt:
                self._drop("The box leapt off the subject. Select again")
            return
        if sighting.arrived_s - self.seen_s > CONFIRM_GAP_S:
            self._steady_since_s = sighting.arrived_s
        self.fix, self.seen_s = fix, sighting.arrived_s
        self._size.add(fix)
        if pose := poses.at(fix.time_s):
            self._box = box
            self._range_m = _apart_m(fix.position_ned_m, pose.position_ned_m) / pose.zoom
            course, _ = level_direction(pose.position_ned_m - fix.position_ned_m)
            self.beneath_course = course if box.y + 2 * box.h > sighting.size[1] else None

    def _place_movers(self, geolocator: Geolocator, sighting: VisionResult, ground: Ground) -> None:
        stamp_s, autopilot = sighting.movers_stamp_s, self._autopilot
        if stamp_s is None or autopilot.origin is None or not sighting.movers:
            self.movers = ()
        elif stamp_s - self._movers_s >= MOVERS_EVERY_S:
            self._movers_s = stamp_s
            view = geolocator.view(stamp_s, autopilot.poses)
            if view is None or view.pose.zoom_doubt:
                self.movers = ()
                return
            places_m = geolocator.locate_many(
                [mover.box for mover in sighting.movers], view, ground
            )
            metres_per_px = np.linalg.norm(places_m - view.position_ned_m, axis=1) / view.lens.fx
            self.movers = self._ground_movers.update(
                sighting.movers,
                places_m,
                metres_per_px,
                geolocator.radii_m(places_m, view),
                time_s=stamp_s,
                origin=autopilot.origin,
            )

    def subject(self, time_s: float) -> Subject | None:
        return self._filter.at(time_s) if time_s - self.seen_s < PREDICT_S else None

    def reported(self, time_s: float) -> tuple[Subject | None, float]:
        """What people are told, and when it was seen. Bearings and size steer nothing."""
        cast, standing = self.subject(time_s), self._triangulator.at(time_s)
        cast = cast and self._size.checked(cast)
        fresh = time_s - self._triangulator.time_s < PREDICT_S
        if standing and fresh and (cast is None or standing.error_m < cast.error_m):
            return standing, self._triangulator.time_s
        return cast, self.seen_s

    def person_px(self, pose: Pose, height_m: float | None) -> float | None:
        """How large a standing person is in the middle of the picture."""
        geolocator = self.geolocator
        ned_from_cam = geolocator.ned_from_cam(pose) if geolocator else None
        if geolocator is None or ned_from_cam is None or height_m is None:
            return None
        return person_px(geolocator.lens.fx * pose.zoom, ned_from_cam, height_m)

    def camera_problem(self, now_s: float) -> str | None:
        sighting = self.sighting
        if sighting is None or now_s - sighting.arrived_s > FRAME_AGE_LIMIT_S:
            return "No pictures from the camera"
        if (
            self.geolocator
            and sighting.arrived_s - self.geolocator.exposed_s(sighting.stamp_s) > MAX_DELAY_S
        ):
            return "Pictures arrive too late"
        return None

    def doubt(self, subject: Subject | None, here_ned_m: Vec3, now_s: float) -> str | None:
        """Why the subject should not be flown after."""
        if self.selection is None:
            return self.selection_problem or "No subject selected"
        if problem := self.camera_problem(now_s):
            return problem
        if self._refusal and now_s - self.seen_s > FRAME_AGE_LIMIT_S:
            return f"No ground position: {self._refusal}"
        if subject is None or now_s - self.seen_s > COAST_LIMIT_S:
            return SUBJECT_LOST if self.fix else "Confirming the subject"
        if subject.relative_error_m > LOOSEST_RANGE * _apart_m(subject.position_ned_m, here_ned_m):
            return "The subject's position is too uncertain"
        return None

    def confirmed(self, now_s: float) -> bool:
        steady = self.seen_s - self._steady_since_s >= CONFIRM_S
        return steady and now_s - self.seen_s <= CONFIRM_GAP_S

    def line_of_sight_ned(self) -> Vec3 | None:
        """Toward the box, for a subject that has no place on the ground."""
        sighting, geolocator = self.subject_sighting, self.geolocator
        if not (geolocator and sighting and sighting.box and sighting.state == "tracking"):
            return None
        pose = self._autopilot.poses.at(geolocator.exposed_s(sighting.stamp_s))
        ned_from_cam = geolocator.ned_from_cam(pose) if pose else None
        if pose is None or ned_from_cam is None:
            return None
        return ned_from_cam @ geolocator.lens.zoomed(pose.zoom).rays_cam(sighting.box.centre)[0]


def _apart_m(one_ned_m: Vec3, other_ned_m: Vec3) -> float:
    return dist(one_ned_m.tolist(), other_ned_m.tolist())

"""Multi-object tracking: global nearest-neighbour association of blobs with Kalman tracks.

Poor blobs get tracks too, since a record of poor scores is what keeps clutter from being reported
on one lucky frame. Lengths are in the small picture's pixels.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from onboard.detection import kalman_track
from onboard.detection.blobs import SAMPLES, enclose, is_upright
from onboard.detection.colour_match import best_shift
from onboard.detection.kalman_track import (
    TRACK,
    FilterSettings,
    ScoreSettings,
    StatusSettings,
    area_of,
    centre_variance,
    edges,
    intersection_area,
    length_of,
)
from onboard.detection.proposals import Proposals
from onboard.vision.simd import LANES

MAX_TRACKS = 600


class AssociationSettings(NamedTuple):
    """The cost of pairing a track with a blob. Tuned on the benchmark's clips and flights."""

    gate: float = 12.0  # On the squared Mahalanobis distance, plus the costs of size and colour.
    resize_slack: float = 0.35  # Of a change of size: a part of a mover is off centre by it.
    log_size_sigma: float = 0.25  # Of a side, from one picture to the next...
    size_margin_px: float = 4.0  # ...with this added, so that small boxes may flicker.
    colour_scale_levels: float = 12.0
    luma_weight: float = 0.25  # Brightness changes with the light, so it counts for less.
    confirmed_priority: float = 2.0
    # A blob that covers this share of each of two tracks with more hits than this is a merge.
    merge_share: float = 0.5
    merge_hits: int = 6
    # A spare blob is a part of a track if this much of it is inside the track's box...
    part_share: float = 0.6
    least_part_log_odds: float = -5.0
    person_height_share: float = 0.7  # ...unless it is upright and this tall: a second person.
    used_share: float = 0.5  # A blob that tracks cover less than this starts one of its own...
    least_new_log_odds: float = -9.0  # ...unless it is hopeless.


class MergeSettings(NamedTuple):
    """How a track is followed by its colours while its blob is merged. Tuned on the clips."""

    most_unseen_s: float = 0.3
    longest_s: float = 4.0
    longest_share_of_age: float = 1.5
    least_foreground_share: float = 0.4  # Of its samples.
    # At this mean difference, R is `variance_share` of a blob's. It grows with the square.
    good_match_levels: float = 25.0
    variance_share: float = 2.0
    worst_match_levels: float = 50.0
    # It duplicates an older track if it has been this far inside it, for this long.
    duplicate_overlap_share: float = 0.6
    duplicate_share_of_age: float = 0.3
    duplicate_least_s: float = 0.1
    duplicate_most_s: float = 1.0


class MultiTrackerSettings(NamedTuple):
    """Everything that is tuned in `MultiTracker`."""

    filter: FilterSettings = FilterSettings()
    score: ScoreSettings = ScoreSettings()
    status: StatusSettings = StatusSettings()
    association: AssociationSettings = AssociationSettings()
    merge: MergeSettings = MergeSettings()


class MultiTracker:
    """A pool of up to `MAX_TRACKS` Kalman tracks, which turns blobs into numbered movers."""

    def __init__(self, fixed_camera: bool, settings: MultiTrackerSettings) -> None:
        self._fixed_camera, self._settings = fixed_camera, settings
        self._pool = np.zeros(MAX_TRACKS, TRACK)
        self._count = self._last_id = 0

    @property
    def tracks(self) -> NDArray[np.void]:
        return self._pool[: self._count]

    def clear(self) -> None:
        self._count = 0

    def predict(self, back_flow: NDArray[np.float32], dt_s: float) -> None:
        kalman_track.predict(self.tracks, back_flow, dt_s, self._settings.filter)

    def update(self, proposals: Proposals, dt_s: float) -> None:
        """Associate, update, delete and initiate. `dt_s` is the time since the last update."""
        tracks, blobs, settings = self.tracks, proposals.blobs, self._settings
        assign(tracks, _costs(tracks, blobs, settings.association, settings.filter))
        used = _update_tracks(tracks, proposals, dt_s, settings)
        count = _prune(tracks, proposals.mask.shape, dt_s, self._fixed_camera, settings)
        self._last_id = _give_ids(self._pool[:count], self._last_id)
        spare = used < settings.association.used_share
        spare &= blobs["log_odds"] > settings.association.least_new_log_odds
        self._count = count + _initiate(self._pool[count:], blobs, spare, dt_s, settings.filter)


def assign(tracks: NDArray[np.void], costs: NDArray[np.float64]) -> None:
    """Give each track a blob or -1, at the least cost in all. Only negative costs pair."""
    rows, columns = linear_sum_assignment(costs)
    good = costs[rows, columns] < 0
    tracks["blob"] = -1
    tracks["blob"][rows[good]] = columns[good]


@njit(cache=True, nogil=True, error_model="numpy")
def _costs(tracks: Any, blobs: Any, settings: AssociationSettings, noise: FilterSettings) -> Any:
    """`[track, blob]`: negative inside the gate. No track may take a blob that holds several."""
    costs = np.zeros((len(tracks), len(blobs)))
    xs, ys, reach = np.empty(len(tracks)), np.empty(len(tracks)), np.empty(len(tracks))
    for i, track in enumerate(tracks):
        xs[i], ys[i] = track.centre[0], track.centre[1]
        gate_px = np.sqrt(settings.gate * (track.covariance[0] + centre_variance(track, noise)))
        reach[i] = gate_px + max(track.size[0], track.size[1]) / 2
    near = np.empty(len(tracks), np.int64)
    for j, blob in enumerate(blobs):
        box, merged, count = blob.box, 0, np.uint64(0)
        width, height = box[2] - box[0], box[3] - box[1]
        x, y = box[0] + width / 2, box[1] + height / 2
        for i in range(len(tracks)):
            near[count] = i  # Listed without a branch, which would be guessed wrong.
            gap_px = max(abs(xs[i] - x) - width / 2, abs(ys[i] - y) - height / 2)
            count += np.uint64(gap_px <= reach[i])
        for i in near[:count]:
            track = tracks[i]
            if track.reported and track.hits > settings.merge_hits:
                covered = intersection_area(track, box)
                merged += covered > settings.merge_share * area_of(edges(track))
            across = max(abs(xs[i] - x) - settings.resize_slack * abs(width - track.size[0]), 0.0)
            down = max(abs(ys[i] - y) - settings.resize_slack * abs(height - track.size[1]), 0.0)
            innovation_variance = track.covariance[0] + centre_variance(track, noise)
            cost = (across**2 + down**2) / innovation_variance
            if cost < settings.gate:
                cost += np.log(innovation_variance / centre_variance(track, noise))
                for side, mine in (width, track.size[0]), (height, track.size[1]):
                    ratio = (side + settings.size_margin_px) / (mine + settings.size_margin_px)
                    cost += (np.log(ratio) / settings.log_size_sigma) ** 2 / 2
                cost += _colour_cost(track, blob, settings)
                priority = settings.confirmed_priority if track.confirmed else 1.0
                costs[i, j] = min(cost - settings.gate, 0.0) * priority
        if merged > 1:
            costs[:, j] = 0
    return costs


@njit(forceinline=True, error_model="numpy")
def _colour_cost(track: Any, blob: Any, settings: AssociationSettings) -> float:
    levels = 0.0
    for half in range(2):
        for plane in range(3):
            weight = 1.0 if plane else settings.luma_weight
            levels += abs(blob.half_colours[half, plane] - track.half_colours[half, plane]) * weight
    return levels / settings.colour_scale_levels


@njit(cache=True, nogil=True, error_model="numpy")
def _update_tracks(
    tracks: Any, proposals: Proposals, dt_s: float, settings: MultiTrackerSettings
) -> Any:
    """Update each track from its blob, or else by its colours. Returns each blob's used share."""
    blobs, box = proposals.blobs, np.empty(4)
    used = np.zeros(len(blobs))
    for track in tracks:
        if track.blob >= 0:
            used[track.blob] = 1
    for track in tracks:
        if track.blob >= 0:
            for side in range(4):
                box[side] = blobs[track.blob].box[side]
            for j in range(len(blobs) if track.confirmed else 0):
                if used[j] == 0 and _is_part(blobs[j], track, settings.association):
                    used[j] = 1
                    enclose(box, blobs[j].box)
            kalman_track.update_from_blob(track, blobs[track.blob], box, dt_s, settings.filter)
        elif track.confirmed and _update_by_colour(track, proposals, dt_s, settings):
            for j, blob in enumerate(blobs):
                used[j] += intersection_area(track, blob.box) / area_of(blob.box)
    return used


@njit(forceinline=True)
def _is_part(blob: Any, track: Any, settings: AssociationSettings) -> bool:
    tall = blob.box[3] - blob.box[1] > settings.person_height_share * track.size[1]
    return (
        intersection_area(track, blob.box) > settings.part_share * area_of(blob.box)
        and blob.log_odds > settings.least_part_log_odds
        and not (tall and is_upright(blob.box))
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _update_by_colour(
    track: Any, proposals: Proposals, dt_s: float, settings: MultiTrackerSettings
) -> bool:
    """Seek a track's colours in the foreground, where it may have merged. True if it is found."""
    merge, mask = settings.merge, proposals.mask
    longest_s = min(merge.longest_share_of_age * track.hits * dt_s, merge.longest_s)
    if track.unseen_s > merge.most_unseen_s + dt_s or track.merged_s > longest_s:
        return False
    start, costs = (
        (int(track.centre[0]), int(track.centre[1])),
        np.empty((LANES, LANES), np.float32),
    )
    x, y, cost = best_shift(proposals.planes, track.offsets, track.colours, start, costs)
    covered = 0
    for i in range(SAMPLES):
        u, v = x + track.offsets[i, 0], y + track.offsets[i, 1]
        covered += 0 <= u < mask.shape[1] and 0 <= v < mask.shape[0] and mask[v, u] > 0
    if covered <= merge.least_foreground_share * SAMPLES or cost >= merge.worst_match_levels:
        return False
    variance = merge.variance_share * centre_variance(track, settings.filter)
    kalman_track.update(track, x + 0.5, y + 0.5, variance * (cost / merge.good_match_levels) ** 2)
    return True


@njit(cache=True, nogil=True, error_model="numpy")
def _prune(
    tracks: Any, shape: tuple[int, int], dt_s: float, fixed: bool, settings: MultiTrackerSettings
) -> int:
    """Score the tracks, and move those that live to the front. Returns their count."""
    for track in tracks:
        if track.confirmed and track.merged_s > settings.merge.duplicate_least_s:
            for other in tracks:
                if other.confirmed and _duplicates(track, other, dt_s, settings.merge):
                    track.unseen_s, track.confirmed = np.inf, False
    count = 0
    for track in tracks:
        track.track_score = kalman_track.track_score(track, fixed, settings.score)
        if kalman_track.update_status(track, shape, dt_s, settings.status):
            tracks[count] = track
            count += 1
    return count


@njit(forceinline=True)
def _duplicates(track: Any, other: Any, dt_s: float, settings: MergeSettings) -> bool:
    """Whether it has been inside an older track, within a length a second of that one's speed."""
    speed = np.hypot(track.velocity[0] - other.velocity[0], track.velocity[1] - other.velocity[1])
    smaller_area = min(area_of(edges(track)), area_of(edges(other)))
    long_s = min(settings.duplicate_share_of_age * track.hits * dt_s, settings.duplicate_most_s)
    return (
        other.hits > track.hits
        and intersection_area(track, edges(other)) > settings.duplicate_overlap_share * smaller_area
        and speed < length_of(other)
        and track.merged_s > long_s
    )


@njit(cache=True, nogil=True)
def _give_ids(tracks: Any, last_id: int) -> int:
    for track in tracks:
        if track.reported and track.id == 0:
            track.id = last_id = last_id + 1
    return last_id


@njit(cache=True, nogil=True)
def _initiate(room: Any, blobs: Any, spare: Any, dt_s: float, settings: FilterSettings) -> int:
    """Start tracks on the spare blobs, the largest first, while there is room. Returns how many."""
    count = 0
    for j in range(len(blobs)):
        if spare[j] and count < len(room):
            kalman_track.initiate(room[count], blobs[j], j, dt_s, settings)
            count += 1
    return count

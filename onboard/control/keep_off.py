"""What the subject may do next, and so how fast the aircraft may close on it."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from onboard.control.stopping import RunOn
from onboard.geometry.frames import Vec3, clamp, level_direction


@dataclass(frozen=True, slots=True)
class Agility:
    """Chosen from what legs and tyres can do, and how late that shows in the subject's estimate."""

    head_m: float = 2.0
    noticing_s: float = 0.3  # From a hard stop until the gate brakes, less what it slides on.
    turn_noticing_s: float = 0.6  # A turn shows in its velocity this much later still.
    # Before that, it may set off or turn about at a jog, swing a share of its sideways speed
    # toward the aircraft, and speed up.
    about_turn_mps: float = 2.2
    turning_mps2: float = 4.5
    wide_turn_mps: float = 6.5  # At this speed it must stop first, or swing wide.
    swerve_share: float = 0.6
    quickening_mps: float = 1.3
    # Out of sight, it may break into a run. In the end it may be anywhere.
    hastening_mps2: float = 0.7
    most_haste_mps: float = 2.5
    setting_off_mps2: float = 2.0
    anywhere_after_s: float = 5.0
    path_ahead_s: float = 10.0  # It may come on unseen for this long before a person must act.


AGILITY = Agility()
BACK_AWAY_PER_S = 1.0
MAKING_ROOM_MPS = 0.9
GAP_CLOSING_SHARE = 0.55


class KeepOff(NamedTuple):
    """The subject, as near as it may credibly be."""

    position_ned_m: Vec3
    velocity_ned_mps: Vec3
    unseen_s: float = 0.0

    @property
    def haste_mps(self) -> float:
        """The speed that it may have gained while unseen."""
        return min(AGILITY.hastening_mps2 * self.unseen_s, AGILITY.most_haste_mps)

    @property
    def strayed_m(self) -> float:
        """How far it may have left its predicted path."""
        lost = self.unseen_s >= AGILITY.anywhere_after_s
        return inf if lost else self.haste_mps * self.unseen_s / 2

    def coming_on(self, course: Vec3) -> "KeepOff":
        """Had it gained a jog's speed on this course since it was seen. Its haste is on top."""
        lacking_mps = AGILITY.about_turn_mps - max(float(self.velocity_ned_mps @ course), 0.0)
        gained_mps = clamp(lacking_mps, 0.0, AGILITY.setting_off_mps2 * self.unseen_s)
        gained_m = gained_mps * (self.unseen_s - gained_mps / (2 * AGILITY.setting_off_mps2))
        return KeepOff(
            self.position_ned_m + gained_m * course,
            self.velocity_ned_mps + gained_mps * course,
            self.unseen_s,
        )

    def passes_m(self, position_ned_m: Vec3, velocity_ned_mps: Vec3) -> float:
        """Its closest approach, horizontally, to an aircraft that flies on like this."""
        course, speed_mps = level_direction(self.velocity_ned_mps - velocity_ned_mps)
        offset_m = position_ned_m - self.position_ned_m
        along_m = clamp(float(offset_m @ course), 0.0, speed_mps * AGILITY.path_ahead_s)
        return level_direction(offset_m - along_m * course)[1]

    def swerved_mps(self, toward: Vec3) -> float:
        """How fast it would come at the aircraft after a swerve. `toward` points at it."""
        away_mps = float(self.velocity_ned_mps @ toward)
        _, sideways_mps = level_direction(self.velocity_ned_mps - away_mps * toward)
        return AGILITY.swerve_share * sideways_mps - away_mps

    def _coming_mps(self, toward: Vec3) -> float:
        """How fast it may be coming at the aircraft before that shows."""
        speed_mps = level_direction(self.velocity_ned_mps)[1]
        turned_mps = min(AGILITY.wide_turn_mps - speed_mps, AGILITY.about_turn_mps)
        turned_mps -= min(float(self.velocity_ned_mps @ toward), 0.0)
        return max(turned_mps, self.swerved_mps(toward), 0.0) + AGILITY.quickening_mps

    def closing_mps(self, toward: Vec3, room_m: float, brake_mps2: float) -> float:
        """The most speed toward it from which the room holds, if it stops or turns on us."""
        away_mps, coming_mps = float(self.velocity_ned_mps @ toward), self._coming_mps(toward)
        # The aircraft must match that within the room, and what the subject loses by turning.
        turning_m = (away_mps + coming_mps) ** 2 / (2 * AGILITY.turning_mps2)
        braking = RunOn(AGILITY.noticing_s, brake_mps2)
        matching_mps = braking.speed_mps(room_m + turning_m, AGILITY.turn_noticing_s) - coming_mps
        # Room for a subject that has yet to come is made gently.
        matching_mps = max(matching_mps, -max(self.swerved_mps(toward), 0.0) - MAKING_ROOM_MPS)
        # A rider who sets off may go on gaining speed while the aircraft sheds its own, so a gap is
        # closed slowly. One who is leaving must stop first.
        if self.strayed_m < inf:
            gaining_mps = matching_mps - away_mps - max(away_mps, 0.0)
            matching_mps -= (1 - GAP_CLOSING_SHARE) * max(gaining_mps, 0.0)
        return min(matching_mps + BACK_AWAY_PER_S * min(room_m, 0.0), braking.speed_mps(room_m))

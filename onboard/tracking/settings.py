"""The tracker's constants, grouped by the part that reads them.

Unless a comment gives another origin, a value was chosen by search on the tuning half of the
benchmark's clips. Those marked "flight" act only with a ground estimate, and were chosen on
simulated flights. Sizes that are compiled into a kernel stay beside that kernel.

Units: a *span* is the square root of the box's area. A *score* is a match's strength as a share of
the tracklet's usual strength. A *rate* is the weight of the newest frame in a running average.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class AppearanceTuning:
    """How the response maps are combined, and how fast each model learns."""

    kcf_weight: float = 0.25
    bacf_weight: float = 0.6
    first_bacf_weight: float = 0.5  # Beside the present BACF: the first frame's never drifts.
    colour_weight: float = 1.1
    motion_weight: float = 0.45
    motion_frames: int = 20  # By then the filters have learnt what stays with the subject.
    distinct_contrast: float = 0.4  # Below this colour contrast, the colour map fades out.
    template_rate: float = 0.04
    scale_rate: float = 0.05
    colour_rate: float = 0.023
    warm_up_rate: float = 0.1  # Rates start here and fall, so the first frames count evenly.
    steady_peak: float = 0.6  # Above it, colours, edges and KCF are updated on every other frame.
    min_learning_score: float = 0.12  # Below it there is nothing to learn from, or to follow.
    full_learning_score: float = 0.6


@dataclass(frozen=True, slots=True)
class BoxTuning:
    """How the box's size follows the scale estimate and the subject's edges."""

    scale_gain: float = 0.7  # Slopes across whole cells read low, so a full step would overshoot.
    edge_gain: float = 0.85
    # Outward and inward. Faint limbs are missed more often than ground is mistaken for them.
    edge_bias: tuple[float, float] = (1.3, 0.6)
    assisted_edge_bias: tuple[float, float] = (0.65, 0.3)
    distinctness_power: float = 1.5  # Edges come from colour, and count only where it is distinct.
    change_range: tuple[float, float] = (0.05, 0.42)  # Of 1 - peak, which scales the edge gain.
    aspect_rate: float = 0.045  # Back toward the first box's aspect ratio.
    upright_aspect: float = 0.75  # Width over height. A narrower subject stands beside its shadow.


@dataclass(frozen=True, slots=True)
class TrackletTuning:
    """The motion model, and the usual strength that scores are shares of."""

    velocity_rate: float = 0.5
    mean_velocity_rate: float = 0.1
    velocity_damping: float = 0.95  # The share of the velocity that the prediction uses.
    correction_share: float = 0.35  # Of a correction, what is put down to a wrong velocity.
    usual_rate: float = 0.045
    first_usual_share: float = 0.8  # No later frame matches as well as the one that was learnt.
    min_usual_strength: float = 0.25  # Or blank ground would match blank ground as well as ever.
    moving_spans_per_s: float = 0.7


@dataclass(frozen=True, slots=True)
class SizeTuning:
    """Flight. How far the box's span may stray from the subject's usual span in metres."""

    min_share: float = 0.8
    max_share: float = 1.5  # A cyclist from the side is this much larger than from behind.
    stretch: float = 1.15  # Each side keeps within this factor of its mean...
    stretch_s: float = 3.0  # ...over about this long.
    settle_frames: int = 15  # The usual span is first their mean, and then changes slowly.
    memory_s: float = 60.0


@dataclass(frozen=True, slots=True)
class IdentityTuning:
    """The logistic model of whether a box holds the subject.

    `python -m bench.identity DATA` fits -3.2, 12.8, 1.7 and 1.4 on the tuning clips. These are a
    little steeper, from a fit that also had simulated flights. The colours inside count for more
    still, since the fit's wrong boxes are picked for their colours and a real neighbour is not.
    """

    bias: float = -3.6
    peak_weight: float = 14.4
    inside_weight: float = 2.3
    around_weight: float = 1.7


@dataclass(frozen=True, slots=True)
class VerifierTuning:
    """The log odds at which the subject is held, doubted and stored."""

    hold_score: float = 0.38  # Below either, the subject is in doubt, and the search begins.
    hold_log_odds: float = -2.0
    store_log_odds: float = 0.0
    sure_log_odds: float = 2.2  # A confidence of 0.9.
    max_log_odds: float = 5.0
    check_frames: int = 4
    calm_check_frames: int = 8  # While nothing is suspect.
    failed_checks: int = 2  # In a row, for a verdict of scenery or of a switch.
    belief_rate: float = 0.3  # For each check.
    store_score: float = 0.85
    whole_share: float = 0.9  # Of the box, that must be in the picture for it to be stored.
    same_overlap: float = 0.3
    min_span_px: float = 6.0  # Anything smaller is a blur, like any other speck of its colour.
    cut_similarity: float = 0.5  # Of the ground's colours, when the camera's motion is unknown.
    min_separation: float = 0.3  # Of the trusted colours, in a box that lies still.
    min_peak_share: float = 0.45  # Or of its peak, which a change of light leaves.
    stall_log_odds: float = 1.0  # Flight. Below it, a subject that was moving must keep going...
    stall_share: float = 0.4  # ...at this share of its speed.
    trusted_frames: int = 150  # Light and viewpoint change even for a thing that stays put.
    probation_s: float = 2.5  # For this long after a dip, a neighbour may challenge the box...
    challenge_spans: float = 4.0  # ...from this near...
    challenge_below_inside: float = 0.7  # ...if the box has lost the trusted colours...
    challenge_inside_margin: float = 0.15  # ...which the neighbour has...
    challenge_log_odds: float = 0.5  # ...and it is likely...
    challenge_margin: float = 1.5  # ...and likelier than the box.


@dataclass(frozen=True, slots=True)
class LeapTuning:
    """Flight. How far from its prediction a box may land before a second match is sought."""

    min_spans: float = 0.25
    usual_ratio: float = 3.0  # To the usual distance, which shaking and stamps' jitter raise.
    usual_rate: float = 0.1
    peak_share: float = 0.5  # Of the peak that it leapt to.


@dataclass(frozen=True, slots=True)
class HistoryTuning:
    """The keyframes that show what stood at a place before the subject."""

    keyframes: int = 3
    min_interval_s: float = 0.4
    apart_spans: float = 1.2  # From where the subject then was.
    same_overlap: float = 0.15  # With the subject's box there.
    # Of the change inside a box to that round it: scenery has under 1, and most subjects over 2.
    same_change: float = 1.1
    arrived_change: float = 1.6
    min_correlation: float = 0.45  # Of the surroundings, or the place has not been found.


@dataclass(frozen=True, slots=True)
class TemplateTuning:
    """How often protected templates are stored."""

    recent_frames: int = 8
    old_frames: int = 45


@dataclass(frozen=True, slots=True)
class SearchTuning:
    """Where re-acquisition looks, and what a candidate must show."""

    coast_s: float = 1.0  # The time constant with which a hidden subject is assumed to slow.
    spread_spans: float = 0.4  # How much the region widens in a frame.
    slack_spans: tuple[float, float] = (0.5, 1.5)  # Flight. At first, and a second later.
    # Flight. Seconds since the last clear sight, and the region's radius round the course by then.
    course_spans: tuple[tuple[float, float], tuple[float, float]] = (0.0, 1.5), (0.8, 2.5)
    swerve_spans_per_s2: float = 0.5  # Flight. How it opens for anyone...
    turn_radps: float = 0.25  # ...and for a fast subject, whom a gentle turn takes far.
    expected_rate: float = 0.3  # Flight. The expected place jitters with the frames' stamps.
    delay_error_s: float = 0.1  # Flight. While the picture sweeps, the expected place lags.
    likeliest_share: float = 0.4  # Flight. Of the region's radius.
    size_factors: tuple[float, ...] = (1.0, 0.75, 1.33, 1.0, 0.56, 1.78, 1.0)  # Tried by turns.
    min_score: float = 0.5
    near_log_odds: float = -1.5
    far_log_odds: float = 2.5
    far_s: float = 1.5  # Unseen for this long, every place counts as far.
    guided_far_s: float = 15.0  # Flight.
    near_frames: int = 2
    far_frames: int = 5
    far_spans: float = 3.0
    sure_log_odds: float = 3.5  # Below it, or below...
    sure_margin: float = 2.5  # ...this mean margin, a subject that was moving must move again...
    min_speed_share: float = 0.4  # ...at this share of its speed...
    min_travel_spans: float = 0.15  # ...and this far.
    turn_back_s: float = 1.5  # For this long, only travel along its old course counts.
    weak_score: float = 0.35  # A weak candidate is shown as the best guess, and not followed.
    stale_tracklet_frames: int = 15  # In doubt for longer, it is a worse guess than a likely one.
    same_box_overlap: float = 0.4  # A confirmed candidate this near the tracklet continues it.


@dataclass(frozen=True, slots=True)
class DistractorTuning:
    """How look-alikes are found and followed."""

    max_count: int = 4
    min_log_odds: float = -1.5
    min_score: float = 0.42
    keep_share: float = 0.75  # Of `min_score`, for one that is already known.
    forget_s: float = 2.0
    velocity_memory_s: tuple[float, float] = (0.07, 0.25)  # For a new one, and an old one.
    duplicate_overlap: float = 0.5
    same_overlap: float = 0.05
    beside_size: float = 1.5  # Of the subject's box. One that reaches into that is beside it...
    merged_s: float = 2.0  # ...and may stay merged with it for this long.
    survey_spans: float = 8.0
    survey_frames: int = 12
    hurry_score: float = 0.8  # Flight. Below it the subject may be about to hide.
    hurried_frames: int = 2  # Flight.
    clear_radii: float = 1.6  # Flight. Being marked is lasting, so it takes a clear miss.
    window_s: float = 2.5  # Flight. For this long, a match outside the region is a distractor.


@dataclass(frozen=True, slots=True)
class AssistTuning:
    """When NanoTrack runs, and how much it counts. It scores most things above 0.9."""

    frames_per_call: float = 3.5  # In the long run.
    calm_frames: int = 5
    saved_calls: float = 8.0  # What calm spells may put by for hard ones.
    stale_frames: int = 15
    urgent_score: float = 0.7  # Below either, it runs as often as its allowance lasts.
    urgent_peak: float = 0.4
    agree_overlap: float = 0.1
    agree_score: float = 0.7  # The network's own score, like the next two.
    overrule_score: float = 0.95
    propose_score: float = 0.985
    gain: float = 0.9
    peak_discount: float = 0.6  # Of the gain, when the filters match perfectly.
    sharp_span_px: float = 15.0  # A smaller subject is a blur to the network, which counts less.


@dataclass(frozen=True, slots=True)
class DetectorTuning:
    """When the neural detector looks at the subject, and how much it counts."""

    interval_s: float = 0.25
    same_overlap: float = 0.3
    gain: float = 0.5
    recall_rate: float = 0.15  # For each look.
    reliable_recall: float = 0.6  # Above it, the search resumes only on what the detector finds.


@dataclass(frozen=True, slots=True)
class TrackerTuning:
    """All the tracker's constants. Change one with `dataclasses.replace`."""

    lost_after_s: float = 1.0
    clear_score: float = 0.8  # A weaker match may be stuck on what hides the subject.
    appearance: AppearanceTuning = AppearanceTuning()
    box: BoxTuning = BoxTuning()
    tracklet: TrackletTuning = TrackletTuning()
    size: SizeTuning = SizeTuning()
    identity: IdentityTuning = IdentityTuning()
    verifier: VerifierTuning = VerifierTuning()
    leaps: LeapTuning = LeapTuning()
    history: HistoryTuning = HistoryTuning()
    templates: TemplateTuning = TemplateTuning()
    search: SearchTuning = SearchTuning()
    distractors: DistractorTuning = DistractorTuning()
    assist: AssistTuning = AssistTuning()
    detector: DetectorTuning = DetectorTuning()

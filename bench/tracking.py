"""Our trackers beside OpenCV's on real footage, and what each technique buys and costs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from bench.clips import Clip, Score, load_clips, score
from bench.markdown import table
from onboard.detection.neural.network import Network
from onboard.files.video import VideoReader
from onboard.tracking.appearance.nanotrack import model_files
from onboard.tracking.settings import TrackerTuning
from onboard.tracking.tracker import Tracker, box_at
from onboard.vision.camera_motion import NO_POINTS, CameraMotion
from onboard.vision.image import Box, Image

BATCH = 16  # Frames decoded at once: trackers take turns, so that load falls on all alike.
QUICK_CSRT_FRAMES = 32
GONE_AFTER_FRAMES, GONE_FRAMES, GONE_GRACE_FRAMES = 40, 240, 3
STRETCHES = (0.1, 1), (0.4, 1), (0.7, 1), (0.9, -1), (0.55, -1), (0.3, -1)  # Where, and which way.
STRETCH_FRAMES = 150
SCORES = (
    "Tracker|Drone precision / AUC|Drone AUC, tuning / other half|OTB precision / AUC"
    "|False lock|Called `tracking`"
)


class Answer(NamedTuple):
    """What an entrant makes of one frame."""

    box: Sequence[float]
    tracking: bool
    confidence: float = np.nan
    timed: bool = True


Step = Callable[[Image, float], Answer]  # From a frame, and the seconds since the last.
Start = Callable[[Image, Sequence[float]], Step]

_STILL = CameraMotion(None, NO_POINTS, NO_POINTS, (0, 0))
_USUAL = TrackerTuning()


def tuned(part: str, **changes: float) -> TrackerTuning:
    return replace(_USUAL, **{part: replace(getattr(_USUAL, part), **changes)})


WITHOUT: dict[str, dict[str, Any]] = {  # Keywords for `ours`.
    "Camera motion": {"motion": _STILL},
    "KCF": {"tuning": tuned("appearance", kcf_weight=0, bacf_weight=0.8)},
    "BACF": {"tuning": tuned("appearance", kcf_weight=1, bacf_weight=0)},
    "The colour map": {"tuning": tuned("appearance", colour_weight=0)},
    "The motion map": {"tuning": tuned("appearance", motion_frames=0)},
    "Scale estimation": {"tuning": tuned("box", scale_gain=0)},
    "Box refinement": {"tuning": tuned("box", edge_gain=0)},
    "The ground's history": {"tuning": tuned("history", same_change=0)},
    "The test for a vacated box": {"tuning": tuned("verifier", min_separation=-np.inf)},
    "Challenges by neighbours": {"tuning": tuned("verifier", probation_s=0)},
    "Distractors": {"tuning": tuned("distractors", max_count=0)},
    "Doubt and re-acquisition": {
        "tuning": tuned("verifier", hold_score=-np.inf, hold_log_odds=-np.inf)
    },
}


class Entrant(NamedTuple):
    start: Start
    frames: int | None = None  # Timed on this many only, and not scored.


class Run(NamedTuple):
    clip: Clip
    score: Score | None
    ms: float


def ours(
    model: Path | None,
    image: Image,
    box: Sequence[float],
    timed: bool = True,
    motion: CameraMotion | None = None,
    tuning: TrackerTuning = _USUAL,
    detector: Network | None = None,
) -> Step:
    tracker = Tracker(image, box, model, detector=detector, tuning=tuning)

    def step(image: Image, dt_s: float) -> Answer:
        result = tracker.update(image, motion=motion, dt_s=dt_s if timed else None)
        return Answer(result.box, result.state == "tracking", result.confidence)

    return step


def tapped(
    model: Path | None, image: Image, box: Sequence[float], detector: Network | None = None
) -> Step:
    first = box_at(image, Box(*box).centre, detector=detector)
    return ours(model, image, first, detector=detector)


def peer(create: Callable[[], Any], image: Image, box: Sequence[float]) -> Step:
    tracker, last = create(), [box]
    tracker.init(image, tuple(round(value) for value in box))

    def step(image: Image, dt_s: float) -> Answer:
        found, box = tracker.update(image)
        last[0] = box if found else last[0]
        return Answer(last[0], found, timed=found)

    return step


def nanotrack(model: Path) -> Any:
    settings = cv2.TrackerNano_Params()
    settings.backbone, settings.neckhead = map(str, model_files(model))
    return cv2.TrackerNano_create(settings)


def race(clip: Clip, entrants: dict[str, Entrant]) -> dict[str, Run]:
    reader = VideoReader(clip.folder / "video.mp4")
    most = max(entrant.frames or len(clip.truth) for entrant in entrants.values())
    frames = (image for _, image in islice(reader, most + 1))
    first, steps = next(frames), {}
    rows = {name: [(clip.truth[0], True, np.nan, np.nan)] for name in entrants}
    for name, entrant in entrants.items():
        steps[name] = entrant.start(first, clip.truth[0].tolist())
    while batch := [image for _, image in zip(range(BATCH), frames, strict=False)]:
        for name, entrant in entrants.items():
            if len(rows[name]) > (entrant.frames or np.inf):
                continue
            for image in batch:
                began_s = time.thread_time()
                box, tracking, confidence, timed = steps[name](image, 1 / reader.fps)
                rows[name].append(
                    (box, tracking, confidence, time.thread_time() - began_s if timed else np.nan)
                )
    runs = {}
    for name, entrant in entrants.items():
        boxes, tracking, confidence, seconds = map(np.array, zip(*rows[name], strict=True))
        scored = None if entrant.frames else score(boxes, tracking, clip.truth, confidence)
        timed = seconds[np.isfinite(seconds)]
        runs[name] = Run(clip, scored, 1e3 * timed.mean() if len(timed) else np.nan)
    return runs


def stretches(clip: Clip, starts: Sequence[Start]) -> list[Run]:
    """For each entrant, its mean score from other frames than the first, played both ways."""
    reader = VideoReader(clip.folder / "video.mp4")
    images, shown = [image for _, image in reader], np.flatnonzero(np.isfinite(clip.truth[:, 0]))
    scores: list[list[Score]] = [[] for _ in starts]
    for (share, way), (start, own) in product(STRETCHES, zip(starts, scores, strict=True)):
        played = np.s_[shown[int(share * len(shown))] :: way]
        (first, *rest), truth = images[played][:STRETCH_FRAMES], clip.truth[played][:STRETCH_FRAMES]
        step = start(first, truth[0].tolist())
        answers = [Answer(truth[0], True), *(step(image, 1 / reader.fps) for image in rest)]
        boxes, tracking, confidence, _ = map(np.array, zip(*answers, strict=True))
        own.append(score(boxes, tracking, truth, confidence))
    return [Run(clip, Score(*np.mean(own, axis=0)), np.nan) for own in scores]


def claims_when_gone(clip: Clip, elsewhere: Clip, starts: Sequence[Start]) -> list[float]:
    """For each entrant, the share of frames called `tracking` after a cut to another place."""
    reader = VideoReader(clip.folder / "video.mp4")
    first, *rest = (image for _, image in islice(reader, GONE_AFTER_FRAMES))
    steps = [start(first, clip.truth[0].tolist()) for start in starts]
    other = islice(VideoReader(elsewhere.folder / "video.mp4"), GONE_FRAMES)
    frames = chain(rest, (cv2.resize(image, first.shape[1::-1]) for _, image in other))
    claims = [[step(image, 1 / reader.fps).tracking for step in steps] for image in frames]
    return np.mean(claims[len(rest) + GONE_GRACE_FRAMES :], axis=0).tolist()


def trust(name: str, runs: list[Run], from_tap: list[Run], gone: float) -> list[str]:
    drone, tap = mean_score(runs, True), mean_score(from_tap, True)
    sure, wrong = np.mean([run.score[-2:] for run in runs if run.score], axis=0)
    ratio = f"{tap.auc:.3f} ({tap.auc / drone.auc:.2f} of a box's)"
    return [
        name,
        ratio,
        f"{tap.false_lock:.1%}",
        f"{gone:.1%}",
        f"{sure:.0%}",
        f"{1 - wrong / sure:.1%}",
    ]


def mean_ms(runs: list[Run]) -> float:
    return float(np.exp(np.nanmean(np.log([run.ms for run in runs]))))


def mean_score(runs: list[Run], aerial: bool, tuning: bool | None = None) -> Score:
    chosen = [r for r in runs if r.clip.aerial == aerial and tuning in (None, r.clip.tuning)]
    return Score(*np.mean([run.score or [np.nan] * len(Score._fields) for run in chosen], axis=0))


def pair(first: float, second: float) -> str:
    return "–" if np.isnan(first) else f"{first:.3f} / {second:.3f}"


def comparison(name: str, runs: list[Run]) -> list[str]:
    drone, otb = mean_score(runs, True), mean_score(runs, False)
    scored = not np.isnan(drone.auc)
    return [
        name,
        pair(drone.precision, drone.auc),
        pair(*(mean_score(runs, True, tuning).auc for tuning in (True, False))),
        pair(otb.precision, otb.auc),
        f"{drone.false_lock:.1%}" if scored else "–",
        f"{drone.reported:.0%}" if scored else "–",
    ]


def ablation(name: str, runs: list[Run], default: list[Run]) -> list[str]:
    halves = [(True, True), (True, False), (False, None)]
    gains = [mean_score(default, *half).auc - mean_score(runs, *half).auc for half in halves]
    cost_ms = mean_ms(default) - mean_ms(runs)
    false_lock = mean_score(default, True).false_lock - mean_score(runs, True).false_lock
    return [name, *(f"{gain:+.3f}" for gain in gains), f"{false_lock:+.1%}", f"{cost_ms:+.2f}"]


def run(data: Path | None, full: bool) -> str:
    if data is None:
        return "Tracking was skipped: it needs the labelled clips (`ONBOARD_DATA`)."
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    v2, v3 = data / "models/nanotrack", data / "models/nanotrack_v3"  # OpenCV runs only v2.
    network = Network(data / "models/yolox_nano/yolox_nano.onnx")
    entrants = {
        "**Default**": Entrant(partial(ours, None)),
        "**Assisted**": Entrant(partial(ours, v3)),
        "**With the detector**": Entrant(partial(ours, None, detector=network)),
        "Assisted by v2": Entrant(partial(ours, v2)),
        "Default, without `dt_s`": Entrant(partial(ours, None, timed=False)),
        "OpenCV KCF": Entrant(partial(peer, cv2.TrackerKCF_create)),
        "OpenCV CSRT": Entrant(
            partial(peer, cv2.TrackerCSRT_create), frames=None if full else QUICK_CSRT_FRAMES
        ),
        "OpenCV NanoTrack": Entrant(partial(peer, partial(nanotrack, v2))),
    }
    variants = {name: Entrant(partial(ours, None, **changes)) for name, changes in WITHOUT.items()}
    models = {"Default": (None, None), "Assisted": (v3, None), "With the detector": (None, network)}
    taps = {
        f"{name} tap": Entrant(partial(tapped, folder, detector=detector))
        for name, (folder, detector) in models.items()
    }
    clips = load_clips(data)
    races = [
        race(clip, entrants | (taps if clip.aerial else {}) | (variants if full else {}))
        for clip in clips
    ]
    # Half the list away, every clip is from another place.
    cuts = zip(clips, np.roll(clips, len(clips) // 2), strict=True)
    starts = [partial(ours, folder, detector=detector) for folder, detector in models.values()]
    gone = np.mean([claims_when_gone(clip, other, starts) for clip, other in cuts], axis=0)
    runs = {name: [each[name] for each in races if name in each] for name in races[0]}
    ms = {name.strip("*"): mean_ms(runs[name]) for name in entrants}
    lines = [
        "One pass from the first box, on 16 clips filmed from drones and 8 from OTB, which count",
        "equally. Precision: centre within 20 px. AUC: mean success over 21 overlap thresholds.",
        "False lock: drone frames called `tracking` whose box misses the subject. Times are all",
        "of `update` on one thread, averaged geometrically over clips; a peer's failed updates are",
        "not timed. Constants were chosen on random stretches of the clips, played both ways. Every",
        "other clip is in the tuning half; the rest served to veto changes, so they are not blind.",
        "",
        table(
            f"{SCORES}|ms",
            ([*comparison(name, runs[name]), f"{mean_ms(runs[name]):.2f}"] for name in entrants),
        ),
        "",
        f"The default is {ms['OpenCV KCF'] / ms['Default']:.1f}× as fast as OpenCV's KCF, and the "
        f"assisted one {ms['OpenCV NanoTrack'] / ms['Assisted']:.1f}× as fast as its NanoTrack.",
        "",
        "From a tap: the same pass, started from the centre of the first box. Gone: a clip's first 40",
        "frames and then up to 240 of another; of those, from the fourth on, the share called",
        "`tracking`. Sure: frames of all the clips with a `confidence` of 0.9 or more. The tap's ten",
        "weights were fitted on both halves.",
        "",
        table(
            "Tracker|Drone AUC from a tap|Its false lock|Gone|Sure|Sure, and touching the subject",
            (
                trust(name, runs[f"**{name}**"], runs[f"{name} tap"], share)
                for name, share in zip(models, gone, strict=True)
            ),
        ),
    ]
    if full:
        others = {
            f"{name}, from a {how}": partial(start, models[name][0])
            for name in ("Default", "Assisted")
            for how, start in (("box", ours), ("tap", tapped))
        }
        played = zip(*(stretches(clip, list(others.values())) for clip in clips), strict=True)
        lines += [
            "",
            f"From {len(STRETCHES)} other starts in each clip, half of them played backward, for up to",
            f"{STRETCH_FRAMES} frames. Some of those starts are on a half-hidden subject.",
            "",
            table(
                SCORES,
                (comparison(n, list(each)) for n, each in zip(others, played, strict=True)),
            ),
            "",
            "What each technique adds to the default tracker, found by taking it out. One clip",
            "lost or kept moves a half's AUC by about 0.05, so small differences are chance. The",
            "default meets each frame before it is in the cache, which adds about 0.05 ms to each cost.",
            "A part whose weight is zero still runs, so its cost does not show.",
            "",
            table(
                "Technique|Drone AUC, tuning|Drone AUC, other half|OTB AUC|False lock|ms",
                (ablation(name, runs[name], runs["**Default**"]) for name in variants),
            ),
        ]
    return "\n".join(lines)

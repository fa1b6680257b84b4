"""The threads, sockets and clock around the step.

The main thread is the control loop. The vision thread perceives the newest frame. Workers detect
movers and run the networks. One lock guards the step, and is never held during vision, shape
or site work, or I/O.
"""

import gc
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from onboard.capture.capture import Capture
from onboard.capture.messages import Coded
from onboard.capture.mode import mode_objection
from onboard.capture.scheduling import use_batch_scheduling
from onboard.config import Config, require_pitch
from onboard.control.controller import PERIOD_S
from onboard.errors import InputError
from onboard.files.calibration import read_calibration
from onboard.files.plugins import load_plugins
from onboard.files.terrain import load_terrain
from onboard.findings.caveat import Caveat
from onboard.flights.recorder import Recorder
from onboard.link.companion import Companion
from onboard.link.signing import Signer, read_key
from onboard.link.transport import Transport
from onboard.pipeline.messages import Action, Adjust, Cancel, Decision, Select, Stop
from onboard.pipeline.seams import Consumer, Plugins
from onboard.pipeline.vision_frontend import VisionFrontend
from onboard.pipeline.warm_up import warm_up
from onboard.service.analytics import Analytics
from onboard.service.consumers import Consumers
from onboard.service.failures import FailureLog
from onboard.service.load_shedding import LoadShedder
from onboard.service.recent_frames import RecentFrames
from onboard.service.systemd import Notifier
from onboard.service.workers import Workers
from onboard.video.encoding import SharedFrame
from onboard.video.stream import Streamer
from onboard.vision.image import Frame

log = logging.getLogger(__name__)

LONGEST_BRAKING_S = 7.0  # On the way out.
WARN_AGAIN_S = 60.0
FRAME_WAIT_S = 0.25  # Then the vision thread checks whether it should end.
VISION_RETRY_S = 1.0
SWITCH_INTERVAL_S = 0.001  # With Python's own 5 ms, another thread could hold up a setpoint.


class Service:
    """What `onboard run` runs. `consumers` get frames and decisions after our own."""

    def __init__(
        self, config: Config, *, plugins: Plugins | None = None, consumers: Iterable[Consumer] = ()
    ) -> None:
        """Raises InputError for whatever in the configuration cannot be used."""
        if not isinstance(config, Config) or not isinstance(plugins, Plugins | None):
            raise InputError("Service takes what load_config returns, and plugins=Plugins(...).")
        require_pitch(config, "config")
        self.config = config
        self.decision: Decision | None = None
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._plugins = load_plugins(config, plugins)
        key_file = config.link.signing_key_file
        self._signer = Signer(read_key(key_file)) if key_file else None
        self._capture = Capture(config.camera, tap=self._tap)
        if config.lens.calibration is not None:
            calibration = read_calibration(config.lens.calibration)
            if objection := mode_objection(config.camera, calibration.size):
                raise InputError(f"{config.lens.calibration}: {objection}")
            for note in calibration.notes:
                log.warning("%s", note)
        terrain = load_terrain(config.terrain) if config.terrain else None
        self._analytics_worker = ThreadPoolExecutor(1, "analytics")
        self._analytics = Analytics(
            config, self._analytics_worker, lambda: self._companion, self._lock
        )
        self._recorder = Recorder(config, terrain=terrain)
        self._companion = Companion(config, self._recorder.journal, terrain=terrain)
        self._transport = Transport(config.link.url)
        self._notifier = Notifier()
        self._shedder = LoadShedder()
        self._finished = threading.Event()
        self._selection: tuple[Select | None, Sequence[Frame]] = None, ()
        self._warned_s: dict[str, float] = {}
        self.console = None
        ours: list[Consumer] = [self._analytics, self._recorder]
        if config.console.enabled:
            from onboard.console.server import Console

            caveat = Caveat(
                has_detector=bool(self._plugins.detector), seeks_movers=config.tracker.detect_movers
            )
            self.console = Console(
                config.console, self.act, lambda: self._companion.pipeline.fence, caveat
            )
            ours.append(self.console)
        self._streamer = Streamer(config.video, config.camera.fps) if config.video.send else None
        if self._streamer:
            ours.insert(0, self._streamer)
        self._recent = RecentFrames(config.video.delay_s)
        if config.station_has_video:
            ours.append(self._recent)
        self._failures = FailureLog()
        self._consumers = Consumers([*ours, *consumers], self._failures)

    def act(self, action: Action, frames: Sequence[Frame] = ()) -> None:
        """From any thread. A selection may come with the frames since the one it was made on."""
        with self._lock:
            self._companion.act(action, time.monotonic())
            if isinstance(action, Select):
                self._selection = action, frames
        log.info("operator: %s", action)

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Run until `stopping` is set, and then until the aircraft has been brought to rest."""
        with ExitStack() as stack:
            stack.callback(self._recorder.close)
            stack.callback(self._transport.close)
            stack.callback(self._capture.stop)
            self._capture.start()
            warm_up(self.config, self._plugins)
            if self.console is not None:
                self.console.start()
                stack.callback(self.console.stop)
            if self._streamer:
                self._streamer.start()
                stack.callback(self._streamer.stop)
            gc.freeze()  # A full collection over the imported libraries would cost a frame.
            sys.setswitchinterval(SWITCH_INTERVAL_S)
            stack.enter_context(self._analytics_worker)
            workers = stack.enter_context(Workers())
            vision = threading.Thread(target=self._run_vision, args=(workers,), name="vision")
            vision.start()
            stack.callback(vision.join)
            stack.callback(self._finished.set)

            self._notifier.ready()
            on_ready()
            self._control(until=self.stopping.is_set)
            self._notifier.stopping()
            self.act(Stop())
            deadline_s = time.monotonic() + LONGEST_BRAKING_S
            self._control(until=lambda: self._at_rest() or time.monotonic() > deadline_s)

    def _at_rest(self) -> bool:
        setpoint = self.decision.setpoint if self.decision else None
        return setpoint is None or not setpoint.velocity_ned_mps.any()

    def _control(self, until: Callable[[], bool]) -> None:
        due_s = self.decision.time_s + PERIOD_S if self.decision else time.monotonic()
        while not until():
            data = self._transport.receive(due_s - time.monotonic())
            data = self._signer.verified(data) if self._signer else data
            decision = None
            with self._lock:
                self._companion.receive(data, time.monotonic())
                # Read afresh: a setpoint's limits hold between the times at which it was made.
                if (now_s := time.monotonic()) >= due_s:
                    decision = self._decide(now_s)
                    self._shedder.control_late_s = time.monotonic() - due_s
                    due_s = max(due_s + PERIOD_S, now_s + PERIOD_S / 2)
                data = self._companion.drain()
            self._transport.send(self._signer.signed(data) if self._signer else data)
            if decision is not None:
                self._publish(decision)

    def _decide(self, now_s: float) -> Decision:
        if self._recorder.wants_restart and self.decision and not self._companion.selected:
            self._restart(self.decision, now_s)
        problems = (
            self._transport.problem,
            self._capture.problem or ("The video has ended" if self._capture.finished else None),
            self._shedder.problem,
            *self._consumers.problems(now_s),
        )
        notes = self._analytics.notes(now_s, tuple(filter(None, problems)))
        self._companion.set_notes(replace(notes, filming=self._recorder.is_filming), now_s)
        decision = self._companion.decide(now_s)
        if decision.camera.film is not None:
            self._recorder.set_filming(decision.camera.film)
        return decision

    def _restart(self, last: Decision, now_s: float) -> None:
        """A recording must hold its step's whole life, so an idle step is replaced now and then."""
        self._recorder.restart()
        if self.console is not None:
            self.console.findings.restart()
        terrain, lens = self._companion.terrain, self._companion.lens
        self._companion = Companion(self.config, self._recorder.journal, lens=lens, terrain=terrain)
        if (last.authority, last.follow) != (self.config.authority, self.config.follow):
            self._companion.act(Adjust(last.authority, **last.follow.model_dump()), now_s)

    def _publish(self, decision: Decision) -> None:
        before, self.decision = self.decision, decision
        now_s, status = decision.time_s, f"{decision.mode.value}: {decision.reason}"
        self._notifier.alive(now_s)
        self._notifier.status(status)
        self._consumers.on_decision(decision)
        if before is None or (before.mode, before.reason) != (decision.mode, decision.reason):
            log.info("%s", status)
        for warning in decision.warnings:
            if warning not in self._warned_s:
                log.warning("%s", warning)
            self._warned_s[warning] = now_s
        self._warned_s = {k: s for k, s in self._warned_s.items() if now_s - s < WARN_AGAIN_S}

    def _tap(self, frame: Frame | None, coded: Coded | None) -> None:
        shared = SharedFrame(frame) if frame else None
        with self._failures.contained("The video", time.monotonic()):
            if shared and self._streamer:
                self._streamer.offer(shared)
            self._recorder.film(shared, coded)

    def _run_vision(self, workers: Workers) -> None:
        use_batch_scheduling()
        frontend, index = self._new_frontend(workers), -1
        while not self._finished.is_set():
            with self._capture.newest(index, FRAME_WAIT_S) as frame:
                if frame is None:
                    continue
                index = frame.index
                try:
                    with workers.held():
                        self._perceive(frontend, frame)
                except Exception:
                    # Doubt means stop, but the link and the control loop must live to say so.
                    log.exception("vision failed, and starts afresh")
                    self.act(Cancel())
                    frontend = self._new_frontend(workers)
                    self._finished.wait(VISION_RETRY_S)

    def _new_frontend(self, workers: Workers) -> VisionFrontend:
        return VisionFrontend(
            self.config.tracker,
            workers,
            plugins=self._plugins,
            on_failure=self._failures.add_plugin_error,
            clock=time.thread_time,
        )

    def _perceive(self, frontend: VisionFrontend, frame: Frame) -> None:
        started_s = time.monotonic()
        with self._lock:
            companion = self._companion
            request, (selection, frames) = companion.vision_request(frame), self._selection
            self._selection = None, ()
        busy = request.selection is not None or companion.protocol.autopilot.armed
        needed = busy or self._consumers.need_vision(started_s)
        self._capture.rest(not (needed or self._recorder.wants_frames))
        if needed:
            if selection is not request.selection:  # Then a new one is not the console's.
                frames = self._recent.since_new(request, frame)
            result = frontend.process(frame, request, frames)
        else:
            result = frontend.rest(frame)
        with self._lock:
            now_s = time.monotonic()
            if companion is self._companion:
                companion.perceive(result, now_s)

        shed = self._shedder.update(now_s - started_s, 1 / self.config.camera.fps, now_s)
        frontend.shed = shed
        self._consumers.on_frame(frame, result, shed)

from itertools import count

from onboard.detection.motion_detector import MotionDetector
from onboard.preflight import benchmark


def test_a_workers_time_counts_in_the_step_but_not_against_the_vision_thread(monkeypatch):
    ticks, look = count(), MotionDetector.look

    def slow_look(detector, planes):
        for _ in range(1000):
            next(ticks)
        return look(detector, planes)

    monkeypatch.setattr(benchmark.time, "perf_counter", lambda: next(ticks) / 1e3)
    monkeypatch.setattr(MotionDetector, "look", slow_look)
    monkeypatch.setattr(benchmark, "FRAMES", 40)

    times = benchmark.time_stages((320, 180), 30)

    assert times["whole step"].mean_ms > times["detector"].mean_ms > 200
    assert times["latency"].mean_ms < times["vision thread"].mean_ms < 20

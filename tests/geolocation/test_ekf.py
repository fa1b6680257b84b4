from dataclasses import replace

import numpy as np
import pytest

from onboard.geolocation.geolocator import Geolocator
from onboard.geolocation.surface import Surface
from onboard.geometry.frames import vec3
from onboard.geometry.geodesy import Origin
from onboard.geometry.ground import Ground, Terrain
from onboard.geometry.lens import Lens
from onboard_sim.flight import Flight as Simulated
from tests.geolocation.flight import LENS, MOUNT, Flight


def errors_m(flight, frames=30):
    """The median error of the fix, and of the raw ray cast, for someone ahead of the aircraft."""
    errors = []
    for _ in range(frames):
        flight.step()
        place = flight.ahead()
        fix = flight.locate(flight.box(*place))
        errors.append([np.hypot(*(at[:2] - place)) for at in (fix.position_ned_m, fix.raw_ned_m)])
    return np.median(errors, axis=0)


@pytest.mark.parametrize(
    ("seed", "delay_s", "mount_deg", "ground_down_m"),
    [(0, 0.4, (5, -27, -5), 2.0), (1, 0.0, (-5, -37, 3), -3.0)],
)
def test_finds_delay_mount_heading_and_ground(seed, delay_s, mount_deg, ground_down_m):
    flight = Flight(
        seed, delay_s=delay_s, mount_deg=mount_deg, heading_bias_deg=3, ground_down_m=ground_down_m
    )

    assert flight.fly(45) == set()

    found = flight.geolocator.calibration
    assert found.delay_s == pytest.approx(delay_s, abs=0.01)
    assert (found.roll_deg, found.pitch_deg) == pytest.approx(mount_deg[:2], abs=0.5)
    assert found.yaw_deg + found.heading_bias_deg == pytest.approx(mount_deg[2] + 3, abs=1)
    assert found.ground_offset_m == pytest.approx(ground_down_m, abs=0.5)
    corrected_m, raw_m = errors_m(flight)
    assert corrected_m < 0.6 < raw_m


@pytest.mark.parametrize("seed", [0, 3])
def test_a_field_of_view_is_enough_for_a_distorting_lens(seed):
    flight = Flight(seed, lens=Lens(1280, 720, 700, 700, 642, 357, (-0.12, 0.03, 0, 0)))
    flight.geolocator = Geolocator(Lens.from_fov(1280, 720, 90), MOUNT)

    assert flight.fly(20) == set()

    assert flight.geolocator.calibration.focal_scale == pytest.approx(700 / 640, abs=0.015)
    assert errors_m(flight)[0] < 0.6


class Straight(Flight):
    def motion(self, t):
        return vec3(self.speed_mps * t, 0, -20), vec3(self.speed_mps, 0, 0)

    def angles(self, t):
        return 0.0, 0.0, 0.0


def test_straight_flight_leaves_a_rough_lens_as_it_was_given():
    flight = Straight(lens=Lens.from_fov(1280, 720, 90), velocity_error_mps=(0.5, 0, 0.3))
    flight.geolocator = Geolocator(flight.lens, MOUNT)

    flight.fly(6)

    assert flight.geolocator.calibration.focal_scale == 1


@pytest.mark.parametrize("conditions", ["standard", "field"])
def test_a_follow_finds_the_focal_length_from_a_field_of_view(conditions):
    config = {"lens": {"hfov_deg": 90}}
    flight = Simulated("cyclist", boxes=True, config=config, conditions=conditions).run_until(12)

    found_px = 640 * flight.decisions[-1].calibration.focal_scale
    assert found_px == pytest.approx(flight.camera.optics.focal_px, rel=0.02)


def test_a_long_lens_with_a_rolling_shutter_stays_steady():
    flight = Flight(lens=LENS.zoomed(4), speed_mps=2, rocking=0.3, delay_s=0.2)
    flight.poses.add_zoom(0, 4)

    assert flight.fly(12) == set()

    assert flight.geolocator.calibration.delay_s == pytest.approx(0.2, abs=0.04)
    assert errors_m(flight)[0] < 0.8


def test_a_still_hover_teaches_nothing_and_claims_nothing():
    flight = Flight(speed_mps=0, rocking=0, mount_deg=(2, -30, 2), ground_down_m=2)
    before = flight.geolocator.calibration

    assert flight.fly(20) == set()

    found = flight.geolocator.calibration
    assert (found.roll_deg, found.pitch_deg, found.yaw_deg) == pytest.approx((0, -32, 0), abs=0.3)
    assert found.delay_s == pytest.approx(before.delay_s, abs=0.01)
    assert found.ground_offset_m == pytest.approx(0, abs=0.05)
    assert found.pitch_sigma_deg > 0.9 * before.pitch_sigma_deg
    assert found.delay_sigma_s > 0.9 * before.delay_sigma_s


def test_vibration_and_an_untold_readout_leave_the_estimates_consistent():
    """By the normalised estimation error squared (NEES), which is 1 for each honest estimate."""
    squares, readouts_s = [], []
    for seed in range(4):
        roll, pitch, heading = np.random.default_rng(seed).normal(0, 2, 3)
        flight = Flight(
            seed,
            delay_s=0.15,
            mount_deg=(roll, pitch - 32, 0),
            heading_bias_deg=heading,
            rocking=3.5,
            readout_s=0.03,
            vibration_px=1.2,
            mount=MOUNT.model_copy(update={"rolling_shutter_s": 0}),
        )
        assert flight.fly(15) == set()
        found = flight.geolocator.calibration
        errors = (
            (found.delay_s - 0.15) / found.delay_sigma_s,
            (found.roll_deg - roll) / found.roll_sigma_deg,
            (found.pitch_deg + 32 - pitch) / found.pitch_sigma_deg,
            (found.heading_bias_deg - heading) / found.heading_bias_sigma_deg,
            found.ground_offset_m / found.ground_offset_sigma_m,
        )
        squares.append(np.square(errors))
        readouts_s.append(found.readout_s)
        assert errors_m(flight, 10)[0] < 1.5

    assert 0.3 < np.mean(squares) < 2.3  # Where χ² with 20 degrees lies 998 times in 1,000.
    assert np.median(readouts_s) == pytest.approx(0.03, abs=0.008)


@pytest.mark.parametrize("pitch_deg", [-36, -32, -28])
def test_waves_show_the_mounts_pitch_roughly_and_nothing_of_heading_or_height(pitch_deg):
    flight = Flight(
        speed_mps=0, tall_share=0, surface_mps=(-1.2, 0.8, 0), mount_deg=(0, pitch_deg, 0)
    )
    flight.fly(3)
    flight.motion = lambda t: (vec3(0.5 * (t - 4) ** 2, 0, -20), vec3(t - 4, 0, 0))

    assert flight.fly(8) == set()

    found = flight.geolocator.calibration
    assert abs(found.pitch_deg - pitch_deg) < 2.5 * found.pitch_sigma_deg
    assert 1 < found.pitch_sigma_deg < 1.3 and abs(found.heading_bias_deg) < 0.1
    assert abs(found.ground_offset_m) < 0.1 and found.ground_offset_sigma_m > 1.5


class SettingOff(Flight):
    """As PX4 does: the heading swings by 5° as the aircraft first tilts, after a quiet hover."""

    def angles(self, t):
        return np.radians((4, 4, 0)) * np.clip(t - 6, 0, 1)

    def told_angles(self, t):
        return self.angles(t) + np.radians((0, 0, 5)) * np.clip(t - 6.3, 0, 1)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("error_mps", "within_deg"), [((0.2, -0.1, -0.2), 0.5), ((0, 0, 0), 1.2)])
def test_a_swinging_heading_is_not_taken_for_the_mount(seed, error_mps, within_deg):
    flight = SettingOff(seed, speed_mps=0, noise=0.3, velocity_error_mps=error_mps)

    flight.fly(8)

    found = flight.geolocator.calibration
    assert (found.roll_deg, found.pitch_deg) == pytest.approx((0, -32), abs=within_deg)


def test_an_unknown_slope_is_not_taken_for_a_mount_error():
    flight = Flight(slope=(-0.2, 0), ground_down_m=10)

    assert flight.fly(25) == set()

    assert flight.geolocator.calibration.pitch_deg == pytest.approx(-32, abs=0.5)
    assert errors_m(flight)[0] < 1


def test_a_step_in_the_delay_is_followed_and_one_past_the_limit_is_reported_until_it_ends():
    flight = Flight(delay_s=lambda t: 0.08 if t < 8 else 0.5 if t < 16 else 0.9 if t < 24 else 0.2)

    assert flight.fly(14.5) == set()
    assert flight.geolocator.calibration.delay_s == pytest.approx(0.5, abs=0.025)
    flight.fly(7)
    assert "late" in flight.geolocator.contradiction
    flight.fly(8)
    assert flight.geolocator.contradiction is None


def test_after_a_stall_over_blank_ground_nothing_is_placed_until_the_picture_shows_the_delay():
    flight = Flight(delay_s=lambda time_s: 0.08 if time_s < 5 else 0.55)
    flight.fly(3)
    flight._flow = lambda: np.empty((2, 0, 2))

    flight.fly(3)
    assert "stalled" in flight.locate(flight.box(*flight.ahead())).reason

    del flight._flow
    flight.fly(4)
    assert errors_m(flight, 10)[0] < 1.5


def test_a_growing_delay_is_followed():
    flight = Flight(delay_s=lambda t: 0.08 + 0.02 * t)

    assert flight.fly(20) == set()

    assert flight.geolocator.calibration.delay_s == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    "truth",
    [
        {"mount_deg": (180, -32, 0)},
        {"mount_deg": (0, -32, 90)},
        {"mount_deg": (0, -32, 180)},
        {"mount_deg": (0, -75, 0)},
        {"mount": MOUNT.model_copy(update={"pitch_deg": 32})},
        {"lens": LENS.zoomed(2)},
        {"lens": replace(LENS, distortion=()).zoomed(0.5)},
        {"heading_bias_deg": 90},
        {"heading_bias_deg": 180, "rocking": 0},
    ],
)
def test_a_wrong_sign_frame_or_lens_is_reported_and_stays_so(truth):
    flight = Flight(**truth)

    flight.fly(8)
    assert flight.geolocator.contradiction
    for _ in range(60):
        flight.step()
        assert flight.geolocator.contradiction


def test_switched_off_it_corrects_nothing_but_still_objects():
    flight = Flight(delay_s=0.4, mount=MOUNT.model_copy(update={"self_calibrate": False}))

    flight.fly(8)

    assert flight.geolocator.calibration.delay_s == MOUNT.delay_s
    assert "mount.delay_s" in flight.geolocator.contradiction


def test_switched_off_a_wrong_delay_is_not_taken_for_a_leap_of_the_box():
    config = {"mount.self_calibrate": False}
    flight = Simulated("walker", seed=500, config=config, conditions="field", boxes=True)

    flight.run_until(14)

    assert flight.conditions.camera.delay_s > flight.config.mount.delay_s + 0.1
    assert (
        flight.decisions[-1].selected
        and flight.companion.pipeline.estimator.selection_problem is None
    )


def test_a_reset_forgets_the_heading_and_keeps_the_camera():
    flight = Flight(delay_s=0.3, mount_deg=(3, -32, 0), heading_bias_deg=6)
    flight.fly(12)
    before = flight.geolocator.calibration

    flight.geolocator.reset()

    after = flight.geolocator.calibration
    assert (after.delay_s, after.roll_deg) == (before.delay_s, before.roll_deg)
    assert after.heading_bias_deg == 0 != before.heading_bias_deg


@pytest.mark.parametrize("junk", ["none", "same", "random", "huge", "nan"])
def test_senseless_flow_does_no_harm(junk):
    flight = Flight()
    flight.fly(6)
    rng, honest = np.random.default_rng(0), flight._flow
    flight._flow = lambda: {
        "none": np.zeros((2, 0, 2)),
        "same": np.full((2, 40, 2), 300.0),
        "random": rng.uniform(0, 700, (2, 40, 2)),
        "huge": rng.uniform(-1e9, 1e9, (2, 40, 2)),
        "nan": np.full((2, 40, 2), np.nan),
    }[junk]

    flight.fly(1)
    assert errors_m(flight, 10)[0] < 1.5
    flight._flow = honest

    assert flight.fly(3) == set()
    assert errors_m(flight, 10)[0] < 1


def test_water_is_level_whatever_the_terrain_file_says():
    flight = Flight(speed_mps=0, tall_share=0, surface_mps=(-1.2, 0.8, 0))
    heights_m = np.tile([[12.0], [0.0], [-12.0]], 3)  # A rise of 11% to the north.
    flight.ground = Ground(Origin(0, 0, 0), 0, Terrain.from_grid(heights_m, -1e-3, -1e-3, 1e-3))

    flight.fly(3)

    assert errors_m(flight)[0] < 1


def coarse_file(heights_m):
    """Of 30 m cells, with the origin at the middle one."""
    step_deg = 30 / 110_574
    corner_deg = -step_deg * (len(heights_m) // 2)
    return Ground(
        Origin(0, 0, 0), 0, Terrain.from_grid(heights_m, corner_deg, corner_deg, step_deg)
    )


def test_a_coarse_files_noise_is_not_taken_for_bumps():
    flight, errors = Flight(), []
    flight.ground = coarse_file(np.random.default_rng(0).normal(0, 2, (41, 41)))

    for _ in range(8):
        flight.fly(2)
        errors.append(errors_m(flight, 3)[0])

    assert np.median(errors) < 0.7


@pytest.mark.parametrize("north_m", [0, 4000, -8990])
def test_a_coarse_files_slopes_cliffs_and_voids_stay_wherever_the_aircraft_is(north_m):
    rows, columns = np.indices((601, 601))
    heights_m = np.where(columns == 280, np.nan, 3.0 * rows + 80 * (columns > 300))
    ground, surface = coarse_file(heights_m), Surface()

    for aircraft_m in vec3(0, 0, 0), vec3(north_m, 0, 0):
        surface.update(ground, aircraft_m, over_water=False)

    for east_m in range(-500, 500, 10):
        down_m = surface.of(ground).down_m(north_m, east_m)
        assert down_m == pytest.approx(ground.down_m(north_m, east_m), abs=2.5)
    assert surface.of(ground).down_m(north_m, -600) is None


def test_speeding_up_low_over_the_edge_of_a_cliff_teaches_nothing():
    flight = Flight(rocking=0, ground_down_m=15)
    flight.motion = lambda t: (vec3(t * t, 0, -2), vec3(2 * t, 0, 0))

    assert flight.fly(4) == set()

    assert flight.geolocator.calibration.delay_s == pytest.approx(MOUNT.delay_s, abs=0.03)

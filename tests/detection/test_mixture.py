import numpy as np
import pytest

from onboard.detection.mixture import MatchSettings, Mixture, MixtureSettings
from onboard.detection.mixture_layout import PER_SIGMA
from onboard.errors import InputError
from onboard.vision.downsample import MOST_COLUMNS


def sigmas_after(values, settings):
    mixture, held = Mixture(32, 32, settings, MatchSettings()), np.zeros((32, 32), np.uint8)
    for value in values:
        planes = np.full((3, 32, 32), 128, np.uint8)
        planes[0] = value
        mixture.update(planes, 1 / 30, gain=1, noise=2, held=held, back_flow=None)
    return mixture.distance[16, 16] / PER_SIGMA


def test_a_pixel_that_flickers_between_two_values_has_both_as_background():
    settings, flicker = MixtureSettings(3, 0.3, 0.7, 0.3), [60, 60, 200, 60, 200] * 30
    assert sigmas_after([*flicker, 60], settings) < 1
    assert sigmas_after([*flicker, 60, 200], settings) < 1
    assert sigmas_after([*flicker, 130], settings) > 10


@pytest.mark.parametrize(("rate_per_s", "share"), [(0.2, 0.7), (0.6, 0.7), (0.6, 0.5)])
def test_a_lasting_change_becomes_background_when_the_old_weight_falls_to_the_share(
    rate_per_s, share
):
    settings = MixtureSettings(3, rate_per_s, share, 0.3)
    frames = round(30 * -np.log(share) / rate_per_s)
    assert sigmas_after([60] * 400 + [200] * (frames - 2), settings) > 10
    assert sigmas_after([60] * 400 + [200] * (frames + 3), settings) < 1


def test_impossible_mixture_settings_are_refused():
    with pytest.raises(InputError, match="share under 1"):
        MixtureSettings(3, 0.2, 1.5, 0.3)


@pytest.mark.parametrize("width", [96, MOST_COLUMNS])
@pytest.mark.parametrize("step_px", [(0.3, -0.6), (-2.75, 1.5), (5.0, 0.0)])
def test_a_carried_background_stays_on_a_scene_that_runs_from_black_to_white(width, step_px):
    mixture = Mixture(48, width, MixtureSettings(2, 1.0, 0.6, 2.0), MatchSettings())
    back_flow = np.full((3, width // 16, 2), step_px, np.float32)
    ys, xs = np.mgrid[:48, :width]
    for step in range(8):
        u, v = xs + step * step_px[0], ys + step * step_px[1]
        waves = [np.sin(u / 3 + phase) * np.cos(v / 4 - phase) for phase in range(3)]
        planes = np.round(127.5 + 127.5 * np.array(waves)).astype(np.uint8)
        mixture.update(planes, 0.1, gain=1, noise=2, held=0 * planes[0], back_flow=back_flow)

    never_at_an_edge = np.s_[16:-16, 40:-40]
    assert mixture.distance[never_at_an_edge].max() < PER_SIGMA
    assert np.abs(mixture.brightness(ys, xs) - planes[0])[never_at_an_edge].max() < 3

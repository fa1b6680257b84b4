import numpy as np
import pytest

from onboard.tracking.appearance.channel_dft import forward_channels, inverse_channels, waves
from onboard.tracking.appearance.dft import CELLS, forward, fourier, inverse

MAPS = np.random.default_rng(1).normal(size=(CELLS, CELLS, 16)).astype(np.float32)


def test_the_matrix_transform_is_the_fourier_transform():
    matrices, values = fourier(np.arange(CELLS)), MAPS[..., 0].copy()
    ours = forward(matrices, values)
    assert np.allclose(ours[:, 0] + 1j * ours[:, 1], np.fft.fft2(values)[:13], atol=1e-4)
    assert np.allclose(inverse(matrices, ours), values, atol=1e-5)


@pytest.mark.parametrize(("height", "width"), [(CELLS, CELLS), (14, 6)])
def test_the_channels_transform_is_the_fourier_transform_about_the_middle(height, width):
    maps = MAPS[:height, :width].copy()
    down, across = (waves(CELLS, np.ones(side // 2)) for side in (height, width))
    ours = forward_channels(maps, down, across)
    turns = np.add.outer(np.arange(13) / CELLS * (height - 1), np.fft.fftfreq(CELLS) * (width - 1))
    theirs = np.fft.fft2(maps, (CELLS, CELLS), (0, 1))[:13] * np.exp(1j * np.pi * turns)[..., None]
    assert np.allclose(ours[:, 0] + 1j * ours[:, 1], theirs, atol=1e-4)
    assert np.allclose(inverse_channels(ours, down, across), maps, atol=1e-5)

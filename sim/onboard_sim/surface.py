"""Paints tiles of the ground: fields or the user's picture, then paved ways, then shadows."""

from collections.abc import Iterator
from contextlib import suppress
from math import sqrt
from pathlib import Path

import cv2
import numpy as np
from numba import float32, int32
from numpy.typing import NDArray

from onboard.errors import InputError
from onboard.vision.frame import Image
from onboard_sim import textures
from onboard_sim.render.ground import LEVELS, TEXEL_M, TILE_SIZE
from onboard_sim.render.texels import BRIGHTEST, Floats, Words, kernel, words
from onboard_sim.routes import beside
from onboard_sim.scenery import Scenery

PHOTO_TEXEL_M = 0.05
MAX_PHOTO_PX = 16384
BASE_LEVELS = 7
MIRROR_PX = 2 ** (BASE_LEVELS - 1)
SHADOW = 0.48  # The share of light that a shadow takes away.
SUBPIXEL_BITS = 4
ASPHALT, GRAVEL, VERGE = (108, 104, 104, 70), (150, 166, 176, 100), (96, 134, 140, 220)
PAINT = (215, 218, 218, 50)
MARKED_FROM_M = 5.0  # A way this wide is a road.
MARK_M = 0.14

Colour = tuple[float, ...]


def read_photo(path: Path) -> Image:
    photo = None
    with suppress(cv2.error):  # It is empty, or larger than OpenCV will decode.
        photo = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if photo is None:
        raise InputError(
            f"{path} is not a picture. Give --ground a JPEG, PNG or TIFF taken from above."
        )
    if not MIRROR_PX < min(photo.shape[:2]) <= max(photo.shape[:2]) <= MAX_PHOTO_PX:
        raise InputError(
            f"{path} must be {MIRROR_PX + 1} to {MAX_PHOTO_PX} pixels each way. Resize it."
        )
    return photo


class Surface:
    def __init__(
        self, scenery: Scenery, rng: np.random.Generator, photo: Image | None, photo_texel_m: float
    ) -> None:
        self._scenery = scenery
        self._ways = sorted((way for way in scenery.ways if way.width_m), key=lambda w: w.width_m)
        if photo is None:
            base, self._base_texel_m = textures.fields(rng), textures.FIELDS_TEXEL_M
            self._border = cv2.BORDER_WRAP
        else:
            # Cut so that every level of detail is mirrored about the same lines.
            rows, columns = ((side - 1) // MIRROR_PX * MIRROR_PX + 1 for side in photo.shape[:2])
            base = cv2.cvtColor(photo[:rows, :columns][::-1], cv2.COLOR_BGR2BGRA)
            base[..., 3] = 0
            self._base_texel_m, self._border, self._ways = photo_texel_m, cv2.BORDER_REFLECT_101, []
        self._base, self._turf = _pyramid(base), _pyramid(textures.turf(rng))
        self._centre_px = np.array(base.shape[:2]) * rng.uniform(0.3, 0.7, 2)

    def tile(self, north_m: float, east_m: float, level: int) -> Words:
        """Rows run north and columns east, from the texel centred on the given place."""
        texel_m, corner_m = TEXEL_M * 2**level, np.array((north_m, east_m))
        tile = self._base_tile(corner_m, texel_m)

        for width_m, colour, line in self._stripes(corner_m, texel_m):
            half_m = max(width_m - texel_m, 0) / 2  # Smoothing adds about a texel.
            outline_m = np.vstack([beside(line, -half_m), beside(line, half_m)[::-1]])
            cv2.fillPoly(
                tile, [_pixels(outline_m, corner_m, texel_m)], colour, cv2.LINE_AA, SUBPIXEL_BITS
            )

        shade = np.zeros((TILE_SIZE, TILE_SIZE), np.uint8)
        houses, leaves = self._scenery.house_shadows, self._scenery.leaf_shadows
        for outline_m in houses[_near(houses[:, 0], corner_m, texel_m, 35)]:
            hull = cv2.convexHull(_pixels(outline_m, corner_m, texel_m))
            cv2.fillConvexPoly(shade, hull, 255, cv2.LINE_AA, SUBPIXEL_BITS)
        blots = (leaves[_near(leaves, corner_m, texel_m, 5)] - (*corner_m, 0)) / texel_m
        turf = self._turf[level]
        first = np.rint(corner_m / texel_m).astype(int) + np.arange(TILE_SIZE)[:, None]
        grain = turf.take(first[:, 0], 0, mode="wrap").take(first[:, 1] % len(turf), 1)
        _finish(words(tile), words(grain), shade, blots)
        return words(tile)

    def _stripes(self, corner_m: Floats, texel_m: float) -> Iterator[tuple[float, Colour, Floats]]:
        """The width, colour and line of each thing to paint along the ways, lowest first."""
        runs = []
        for line, width_m in self._ways:
            metres = np.flatnonzero(_near(line, corner_m, texel_m, width_m + 3))
            parts = np.split(metres, np.flatnonzero(np.diff(metres) > 1) + 1)
            runs += [(line, run, width_m) for run in parts if len(run)]
        for line, run, width_m in runs:
            yield width_m + 0.7, VERGE, line[run]
        for line, run, width_m in runs:
            yield width_m, ASPHALT if width_m > MARKED_FROM_M else GRAVEL, line[run]
            if width_m > MARKED_FROM_M and texel_m < 0.5:
                share = min(MARK_M / texel_m, 1.0)
                paint = tuple(a + share * (b - a) for a, b in zip(ASPHALT, PAINT, strict=True))
                for side in (-1, 1):
                    edge_m = beside(line[run], side * (width_m / 2 - 0.3))
                    yield MARK_M, paint, np.column_stack([edge_m, line[run, 2]])
                for metre in run[run % 8 == 0]:
                    yield MARK_M, paint, line[metre : metre + 4]

    def _base_tile(self, corner_m: Floats, texel_m: float) -> Image:
        level = int(np.clip(np.log2(texel_m / self._base_texel_m) + 0.3, 0, BASE_LEVELS - 1))
        base, scale = self._base[level], texel_m / self._base_texel_m / 2**level
        size = np.array(base.shape[:2])
        period = size if self._border == cv2.BORDER_WRAP else 2 * (size - 1)
        row, column = (corner_m / self._base_texel_m + self._centre_px) / 2**level % period
        return cv2.warpAffine(
            base,
            np.array([[scale, 0, column], [0, scale, row]]),
            (TILE_SIZE, TILE_SIZE),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=self._border,
        )


def _pixels(places_m: Floats, corner_m: Floats, texel_m: float) -> NDArray[np.int32]:
    return np.rint((places_m - corner_m)[:, ::-1] / texel_m * 2**SUBPIXEL_BITS).astype(np.int32)


def _near(places_m: Floats, corner_m: Floats, texel_m: float, margin_m: float) -> NDArray[np.bool_]:
    half_m = TILE_SIZE * texel_m / 2
    north_m, east_m = corner_m + half_m
    return (
        np.maximum(abs(places_m[:, 0] - north_m), abs(places_m[:, 1] - east_m)) < half_m + margin_m
    )


def _pyramid(picture: Image) -> list[Image]:
    levels = [picture]
    while len(levels) < LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


@kernel
def _finish(tile: Words, grain: Words, shade: Image, blots: Floats) -> None:
    """Roughen the tile as much as its alpha says, and darken it under houses and foliage."""
    for k in range(len(blots)):
        row, column, radius = blots[k, 0], blots[k, 1], blots[k, 2] * 1.05
        for y in range(max(int(row - radius), 0), min(int(row + radius) + 2, TILE_SIZE)):
            for x in range(max(int(column - radius), 0), min(int(column + radius) + 2, TILE_SIZE)):
                inside = 1 - sqrt((y - row) ** 2 + (x - column) ** 2) / radius
                dapple = 0.45 + (grain[y, x] & 0xFF) / 128
                shade[y, x] = max(shade[y, x], int(255 * min(inside * 4 * dapple**2 / 2, 1.0)))
    for y in range(TILE_SIZE):
        for x in range(TILE_SIZE):
            colour, gains, word = int32(tile[y, x]), int32(grain[y, x]), int32(0)
            rough = float32(int32(colour >> 24) & int32(255)) * float32(1 / 255 / 128)
            dark = float32(shade[y, x]) * float32(SHADOW / 255)
            for shift in range(0, 24, 8):
                gain = float32(1) + rough * (float32(int32(gains >> shift & 255)) - float32(128))
                lit = float32(1) - dark * float32(0.8 + shift / 70)  # The sky fills it with blue.
                level = min(float32(int32(colour >> shift & 255)) * gain * lit, float32(BRIGHTEST))
                word |= int32(level) << shift
            tile[y, x] = word

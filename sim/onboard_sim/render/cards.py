"""Draws scenery as cards: flat textured pieces of wall and roof, and foliage that faces the eye."""

from math import ceil, floor, hypot, log2, sin, sqrt

import cv2
import numpy as np
from numba import float32, int32, uint32
from numpy.typing import NDArray

from onboard_sim.render.optics import NEAR_M, project
from onboard_sim.render.texels import HAZE, Floats, Words, haze_share, kernel, mix, sample, words

# The columns of a card. One with a RADIUS faces the eye, and sways by SWAY metres; any other
# reaches from its CENTRE by RIGHT and DOWN, and is seen from the front only.
CENTRE, RIGHT, DOWN, TINT, TEXTURE, RADIUS, SWAY, COLUMNS = 0, 3, 6, 9, 12, 13, 14, 15
TEXTURE_PX = 256
TEXTURE_LEVELS = 7
STRIDE = TEXTURE_PX + 1
VISIBLE_M = 420.0
FADE_M = 80.0
BATCH = 2048  # Pixels worked on at a time; at least a row.


def atlas(textures: list[NDArray[np.uint8]]) -> Words:
    """Stack BGRA textures, premultiplied, at each level of detail."""
    stack = np.zeros((len(textures), TEXTURE_LEVELS, STRIDE, STRIDE), np.uint32)
    for levels, texture in zip(stack, textures, strict=True):
        texture = cv2.cvtColor(texture, cv2.COLOR_RGBA2mRGBA)
        for level in levels:
            level[: len(texture), : len(texture)] = words(texture)
            texture = cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return stack.reshape(len(textures), TEXTURE_LEVELS, -1)


@kernel
def place_cards(cards: Floats, view: Floats, lens: Floats, width: int, time_s: float) -> Floats:
    """A row for each card in view: its number, its distance and its four corners' pixels."""
    placed, count = np.empty((len(cards), 10)), 0
    for i in range(len(cards)):
        n, e, d = cards[i, CENTRE], cards[i, CENTRE + 1], cards[i, CENTRE + 2]
        dn, de, dd = n - view[0, 3, 0], e - view[0, 3, 1], d - view[0, 3, 2]
        distance_m = sqrt(dn * dn + de * de + dd * dd)
        ahead_m = dn * view[0, 0, 2] + de * view[0, 1, 2] + dd * view[0, 2, 2]
        if distance_m > VISIBLE_M or ahead_m < 0.6 * distance_m - 4:
            continue
        rn, re, rd = cards[i, RIGHT], cards[i, RIGHT + 1], cards[i, RIGHT + 2]
        bn, be, bd = cards[i, DOWN], cards[i, DOWN + 1], cards[i, DOWN + 2]
        if cards[i, RADIUS] > 0:
            scale = cards[i, RADIUS] / max(hypot(dn, de), 1e-6)
            rn, re, rd = -de * scale, dn * scale, 0.0
            bn, be = -dd * re / distance_m, dd * rn / distance_m
            bd = (dn * re - de * rn) / distance_m
            n += cards[i, SWAY] * sin(2.3 * time_s + 0.7 * e + d)
            e += cards[i, SWAY] * sin(3.1 * time_s + 0.7 * cards[i, CENTRE] + d)
        elif dn * (re * bd - rd * be) + de * (rd * bn - rn * bd) + dd * (rn * be - re * bn) <= 0:
            continue
        left, top, right, bottom, nearest_m = 1e9, 1e9, -1e9, -1e9, 1e9
        for k, (s, t) in enumerate(((-1, -1), (1, -1), (1, 1), (-1, 1))):
            u, v, depth_m = project(
                view, lens, n + s * rn + t * bn, e + s * re + t * be, d + s * rd + t * bd
            )
            placed[count, 2 + 2 * k], placed[count, 3 + 2 * k] = u, v
            left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
            nearest_m = min(nearest_m, depth_m)
        if nearest_m > NEAR_M and right > -1 and bottom > -1 and left < width and top < lens[5]:
            placed[count, 0], placed[count, 1] = i, distance_m
            count += 1
    return placed[:count]


@kernel
def _span(quad: Floats, y: int, width: int) -> tuple[int, int]:
    """The columns of row `y` that lie within a pixel of the quadrilateral."""
    left, right = 1e9, -1e9
    for k in range(0, 8, 2):
        x0, y0, x1, y1 = quad[k], quad[k + 1], quad[(k + 2) & 7], quad[(k + 3) & 7]
        if min(y0, y1) <= y + 1 and max(y0, y1) >= y - 1:
            per_row = 1 / (y1 - y0 + 1e-9)
            for row in (y - 1, y + 1):
                x = x0 + (x1 - x0) * min(max((row - y0) * per_row, 0.0), 1.0)
                left, right = min(left, x), max(right, x)
    start = min(max(floor(left), 0), width)
    return start, max(min(ceil(right) + 1, width), start)


@kernel
def draw_cards(canvas: Words, placed: Floats, cards: Floats, textures: Words) -> None:
    """Paint in the order given. The canvas's fourth channel, which marks movers, is covered too."""
    height, width = canvas.shape
    work = np.empty((5, BATCH), np.uint32)
    x, y, cover = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    us, vs = np.empty(BATCH, np.float32), np.empty(BATCH, np.float32)
    spans, colours = np.empty((height, 2), np.int64), work[0]
    zero, half, one = float32(0), float32(0.5), float32(1)
    for index in range(len(placed)):
        card, distance_m, quad = cards[int(placed[index, 0])], placed[index, 1], placed[index, 2:]
        # From the first corner, a pixel is at (a s + b t, d s + e t) / (g s + h t + 1).
        u1, v1, u2, v2 = quad[2] - quad[0], quad[3] - quad[1], quad[4] - quad[0], quad[5] - quad[1]
        u3, v3 = quad[6] - quad[0], quad[7] - quad[1]
        area = (u1 - u2) * (v3 - v2) - (u3 - u2) * (v1 - v2)
        if abs(area) < 0.2:
            continue
        g = ((u2 - u1 - u3) * (v3 - v2) - (u3 - u2) * (v2 - v1 - v3)) / area
        h = ((u1 - u2) * (v2 - v1 - v3) - (u2 - u1 - u3) * (v1 - v2)) / area
        a, b, d, e = u1 * (g + 1), u3 * (h + 1), v1 * (g + 1), v3 * (h + 1)
        su, sv, tu, tv = float32(e), float32(-b), float32(-d), float32(a)
        wu, wv, w0 = float32(d * h - e * g), float32(b * g - a * h), float32(a * e - b * d)
        across_px, down_px = float32(abs(area) / hypot(u3, v3)), float32(abs(area) / hypot(u1, v1))

        level = int(log2(TEXTURE_PX / min(across_px, down_px)) + 0.7)
        level = min(max(level, 0), TEXTURE_LEVELS - 1)
        texels, size = textures[int(card[TEXTURE]), level], float32((TEXTURE_PX >> level) * 256)
        opacity = float32(256 * min((VISIBLE_M - distance_m) / FADE_M, 1.0))
        haze = haze_share(distance_m)
        tint = 256 * (1 - haze)
        blue, green = uint32(card[TINT] * tint), uint32(card[TINT + 1] * tint)
        red, veil = uint32(card[TINT + 2] * tint), mix(uint32(0), HAZE, uint32(256 * haze))

        row = max(floor(min(quad[1], quad[3], quad[5], quad[7])), 0)
        end = min(ceil(max(quad[1], quad[3], quad[5], quad[7])) + 1, height)
        while row < end:
            first, count = row, 0
            while row < end:
                start, stop = _span(quad, row, width)
                if count + stop - start > BATCH:
                    break
                spans[row, 0], spans[row, 1] = start, stop
                u0, v0 = float32(start - quad[0]), float32(row - quad[1])
                for i in range(stop - start):
                    us[uint32(count + i)], vs[uint32(count + i)] = u0 + float32(int32(i)), v0
                row, count = row + 1, count + stop - start
            for i in range(count):
                scale = one / (wu * us[i] + wv * vs[i] + w0)
                s, t = (su * us[i] + sv * vs[i]) * scale, (tu * us[i] + tv * vs[i]) * scale
                # Edges fade just outside the card, so nothing shows between two that meet.
                inside = min((half - abs(s - half)) * across_px, (half - abs(t - half)) * down_px)
                cover[i] = int32(min(max(inside + one, zero), one) * opacity)
                x[i] = int32(min(max(s * size - float32(128), zero), size - float32(256)))
                y[i] = int32(min(max(t * size - float32(128), zero), size - float32(256)))
            sample(texels, STRIDE, x, y, count, work)
            for i in range(count):
                c = mix(uint32(0), colours[i], cover[i])
                cover[i] = alpha = uint32(uint32(c >> 24) + uint32(c >> 31))
                colours[i] = mix(uint32(0), veil, alpha) + uint32(
                    uint32(uint32((c & 0xFF) * blue) >> 8)
                    | (uint32((uint32(c >> 8) & 0xFF) * green) & 0xFF00)
                    | (uint32((uint32(c >> 16) & 0xFF) * red) & 0xFF00) << 8
                )
            count = 0
            for line in range(first, row):
                start, stop = spans[line, 0], spans[line, 1]
                for i in range(stop - start):
                    at, to = uint32(count + i), uint32(start + i)
                    canvas[line, to] = mix(canvas[line, to], uint32(0), cover[at]) + colours[at]
                count += stop - start

"""Draws scenery as cards: flat textured pieces of wall and roof, and foliage that faces the eye."""

from math import ceil, floor, hypot, log2, sin, sqrt

import cv2
import numpy as np
from numba import float32, int32, uint32, uint64
from numpy.typing import NDArray

from onboard_sim.render.optics import NEAR_M, project
from onboard_sim.render.texels import (
    HAZE,
    Floats,
    Words,
    haze_share,
    kernel,
    mix,
    sample,
    words,
)

# The columns of a card. One with a RADIUS faces the eye, and sways by SWAY metres; any other
# reaches from its CENTRE by RIGHT and DOWN, and is seen from the front only.
CENTRE, RIGHT, DOWN, TINT, TEXTURE, RADIUS, SWAY, COLUMNS = 0, 3, 6, 9, 12, 13, 14, 15
TEXTURE_PX = 256
TEXTURE_LEVELS = 7
STRIDE = TEXTURE_PX + 1
VISIBLE_M = 330.0
FADE_M = 80.0
LANES = 4
BATCH = 2048  # Pixels worked on at a time; at least a row.


def atlas(textures: list[NDArray[np.uint8]]) -> Words:
    """Stack BGRA textures, premultiplied, at each level of detail."""
    stack = np.zeros((len(textures), TEXTURE_LEVELS, STRIDE, STRIDE), np.uint32)
    for levels, texture in zip(stack, textures, strict=True):
        texture = cv2.cvtColor(texture, cv2.COLOR_RGBA2mRGBA)
        for level in levels:
            level[: len(texture), : len(texture)] = words(texture)
            texture = cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return stack.ravel()


@kernel
def place_cards(cards: Floats, view: Floats, lens: Floats, width: int, time_s: float) -> Floats:
    """A row for each card in view: its number, its distance and its four corners' pixels."""
    placed, count = np.empty((len(cards), 10)), 0
    for i in range(len(cards)):
        n, e, d = cards[i, CENTRE], cards[i, CENTRE + 1], cards[i, CENTRE + 2]
        dn, de, dd = n - view[0, 3, 0], e - view[0, 3, 1], d - view[0, 3, 2]
        distance_m = sqrt(dn * dn + de * de + dd * dd)
        ahead_m = dn * view[0, 0, 2] + de * view[0, 1, 2] + dd * view[0, 2, 2]
        right_m = dn * view[0, 0, 0] + de * view[0, 1, 0] + dd * view[0, 2, 0]
        below_m = dn * view[0, 0, 1] + de * view[0, 1, 1] + dd * view[0, 2, 1]
        reach = 1.25 * (ahead_m + 8) / lens[0]  # Allowing for distortion and the card's size.
        if (
            distance_m > VISIBLE_M
            or abs(right_m) > reach * lens[1]
            or abs(below_m) > reach * lens[2]
        ):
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
def draw_cards(canvas: Words, placed: Floats, cards: Floats, textures: Words) -> None:
    """Paint in the order given. The canvas's fourth channel, which marks movers, is covered too."""
    (height, width), pixels = canvas.shape, canvas.ravel()
    work, colours = np.empty(4 * BATCH, np.uint32), np.empty(BATCH, np.uint32)
    x, y, cover = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    us, vs = np.empty(BATCH, np.float32), np.empty(BATCH, np.float32)
    spans, sides = np.empty((height, 2), np.int64), np.empty((4, 3))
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
        if min(g, h, g + h) < -0.7:  # Seen edge on, and bent over itself by the lens.
            continue
        a, b, d, e = u1 * (g + 1), u3 * (h + 1), v1 * (g + 1), v3 * (h + 1)
        su, sv, tu, tv = float32(e), float32(-b), float32(-d), float32(a)
        wu, wv, w0 = float32(d * h - e * g), float32(b * g - a * h), float32(a * e - b * d)
        across_px, down_px = float32(abs(area) / hypot(u3, v3)), float32(abs(area) / hypot(u1, v1))

        level = int(log2(TEXTURE_PX / min(across_px, down_px)) + 0.7)
        level = min(max(level, 0), TEXTURE_LEVELS - 1)
        start_at = (int(card[TEXTURE]) * TEXTURE_LEVELS + level) * STRIDE**2
        size, last = float32((TEXTURE_PX >> level) * 256), int32(((TEXTURE_PX >> level) - 1) * 256)
        opacity = float32(256 * min((VISIBLE_M - distance_m) / FADE_M, 1.0))
        haze = haze_share(distance_m)
        tint = 256 * (1 - haze)
        blue, green = uint32(card[TINT] * tint), uint32(card[TINT + 1] * tint)
        red, veil = uint32(card[TINT + 2] * tint), mix(uint32(0), HAZE, uint32(256 * haze))

        # Each side, moved out by a pixel, bounds a row's span from the left or from the right.
        for k in range(4):
            du, dv, edge = (su, sv, 1 / across_px) if k < 2 else (tu, tv, 1 / down_px)
            sign, edge = 1 - 2 * (k & 1), edge + (k & 1)
            slope = (sign * du + edge * wu) / w0 + 1e-12
            sides[k, 0], sides[k, 1] = slope, quad[0] - edge / slope
            sides[k, 2] = -(sign * dv + edge * wv) / (w0 * slope)

        reach_px = 0.51 * max(hypot(u1, v1), hypot(u3, v3)) + 1
        leftmost = max(min(quad[0], quad[2], quad[4], quad[6]) - 1, 0.0)
        rightmost = min(max(quad[0], quad[2], quad[4], quad[6]) + 1, width)
        row = max(floor(min(quad[1], quad[3], quad[5], quad[7])), 0)
        end = min(ceil(max(quad[1], quad[3], quad[5], quad[7])) + 1, height)
        while row < end:
            first, count = row, 0
            while row < end:
                v, left, right = row - quad[1], leftmost, rightmost
                for k in range(4):
                    column = min(max(sides[k, 1] + sides[k, 2] * v, 0.0), width)
                    left = max(left, column if sides[k, 0] > 0 else 0.0)
                    right = min(right, width if sides[k, 0] > 0 else column)
                if card[RADIUS] > 0:  # Foliage is round, so its corners are empty.
                    rise = (v - v2 / 2) / reach_px
                    middle, half_px = quad[0] + u2 / 2, reach_px * sqrt(max(1 - rise * rise, 0.0))
                    left, right = max(left, middle - half_px), min(right, middle + half_px)
                start, stop = min(ceil(left), width), min(ceil(max(left, right)), width)
                # Whole vectors are quicker than the few pixels left over from them.
                stop = start + (stop - start + LANES - 1) // LANES * LANES
                start, stop = start - max(stop - width, 0), min(stop, width)
                if count + stop - start > BATCH:
                    break
                spans[row, 0], spans[row, 1] = start, stop
                for part in range(0, stop - start, LANES):
                    u0 = float32(start + part - quad[0])
                    for i in range(LANES):
                        to = uint64(count + part + i)
                        us[to], vs[to] = u0 + float32(i), v
                row, count = row + 1, count + stop - start
            for i in range(count):
                scale = one / (wu * us[i] + wv * vs[i] + w0)
                s, t = (su * us[i] + sv * vs[i]) * scale, (tu * us[i] + tv * vs[i]) * scale
                # Edges fade just outside the card, so nothing shows between two that meet.
                inside = min((half - abs(s - half)) * across_px, (half - abs(t - half)) * down_px)
                cover[i] = int32(min(max(inside + one, zero), one) * opacity)
                # Clamped as whole numbers, so that not even a NaN can reach outside the texture.
                x[i] = min(max(int32(s * size - float32(128)), int32(0)), last)
                y[i] = min(max(int32(t * size - float32(128)), int32(0)), last)
            sample(textures, start_at, STRIDE, x, y, count, work, colours)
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
                    here, to = uint64(count + i), uint64(line * width + start + i)
                    pixels[to] = mix(pixels[to], uint32(0), cover[here]) + colours[here]
                count += stop - start

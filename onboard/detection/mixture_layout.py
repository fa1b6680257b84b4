"""How the background model and its distances are stored.

The model is a flat array of 16-bit words, in the order `[row, rank, field, column]`.
"""

from onboard.vision.downsample import MOST_COLUMNS
from onboard.vision.simd import LANES

Y, CR, CB, VARIANCE, WEIGHT, FIELDS = range(6)
COLOUR_UNIT, VARIANCE_UNIT = 128, 16  # A weight's is `WORD_ONE`.
# From one field's row to the next. As a constant, it spares the kernels most of their addressing.
PITCH = MOST_COLUMNS + 2 * LANES

PER_SIGMA = 16  # A distance of one deviation.
CHROMA_GAIN = 2  # In a distance. Colour is less noisy than brightness, and light changes it less.

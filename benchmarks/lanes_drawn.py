"""Lane labels drawn as a noisy network would give them, to measure the post-processing on its own."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from wayside.lanes.config import COLOUR_DISTANCE, COLOURS, DEFAULT_SIZE
from wayside.lanes.curves import rescaled, x_at
from wayside.lanes.training import line_targets
from wayside.perception.config import Size
from wayside.perception.data.frame import Floats
from wayside.perception.data.shapes import Points


def noisy_maps(
    curves: Sequence[Points], source: Size, random: Generator, size: Size = DEFAULT_SIZE
) -> tuple[Floats, Floats]:
    """Logits of +4 on the training strokes and -4 off them, and each lane's own colour, spoilt by:

    a gap in each lane, of a tenth to a quarter of its height; three false spots, and in every other frame a
    false bar across the road; noise of deviation 1 on each logit, and as much again in patches; noise of
    deviation 0.3 on each colour channel.
    """
    pieces, owners = [], []
    for number, curve in enumerate(curves):
        start = random.uniform(0.2, 0.55)
        for shares in ((0, start), (start + random.uniform(0.1, 0.25), 1)):
            rows = np.interp(np.linspace(*shares, 32), (0, 1), curve[[0, -1], 1])
            pieces.append(rescaled(np.column_stack([x_at(curve, rows), rows]), source, size))
            owners.append(number)
    numbers, cover = line_targets(pieces, size)
    for _ in range(3):
        cv2.circle(cover, random.integers(size).tolist(), int(random.integers(1, 4)), [255], cv2.FILLED)
    if random.random() < 0.5:
        left, row = random.integers((0, size.height // 2), size).tolist()
        cover[row : row + 3, left : left + size.width // 4] = 255
    patches = cv2.resize(
        random.standard_normal((size.height // 8, size.width // 8), np.float32),
        size,
        interpolation=cv2.INTER_CUBIC,
    )
    logits = cover * np.float32(8 / 255) - 4 + patches + random.standard_normal(cover.shape, np.float32)
    # Nothing trains the colour of a false pixel, so it is that of one of the lanes.
    palette = _palette(max(len(curves), 1), random)[[0, *owners]]
    return logits, palette[numbers] + 0.3 * random.standard_normal((*cover.shape, COLOURS), np.float32)


def _palette(count: int, random: Generator) -> Floats:
    colours: list[Points] = []
    while len(colours) < count:
        colour = random.uniform(-3, 3, COLOURS)
        if all(np.linalg.norm(colour - other) >= COLOUR_DISTANCE for other in colours):
            colours.append(colour)
    return np.array(colours, np.float32)

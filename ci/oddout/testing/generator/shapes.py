"""Shapes on both sides of the sizes at which compilers change their strategy."""

import math
import random

Shape = tuple[int, ...]

_SHORT = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 16, 17)
_LONG = (24, 31, 32, 32, 33, 48, 63, 64, 64, 65, 96, 100, 127, 128, 129, 255, 256, 257, 512, 1000)
# Elements, and how often. Vector loops begin at the small sizes, and libraries and threads at the
# others. The last is that of a model's activations.
_TOTALS = {8: 8, 64: 14, 256: 8, 1024: 10, 4096: 36, 8192: 10, 16384: 8, 65536: 5, 1 << 20: 0.4}


def draw_total(chance: random.Random) -> int:
    return chance.choices(list(_TOTALS), list(_TOTALS.values()))[0]


def draw_length(chance: random.Random, most: int) -> int:
    return chance.choice([length for length in (*_SHORT, *_LONG) if length <= max(most, 1)])


def draw_shape(chance: random.Random, total: int) -> Shape:
    """About `total` elements: one axis makes up what the others leave, give or take one."""
    lengths: list[int] = []
    for _ in range(chance.choice((0, 1, 1, 1, 1, 2, 2, 2, 3, 4))):
        lengths.append(draw_length(chance, total // math.prod(lengths)))
    rest = math.ceil(total / math.prod(lengths)) + chance.choice((-1, 0, 0, 0, 1, 3))
    lengths.insert(chance.randint(0, len(lengths)), max(rest, 1))
    return tuple(lengths)


def regrouped(chance: random.Random, shape: Shape, rank: int) -> Shape:
    """As many elements in `rank` axes. Mostly, neighbouring axes are joined or split."""
    lengths = [math.prod(shape)] if chance.random() < 0.3 or not shape else list(shape)
    while len(lengths) != rank or (tuple(lengths) == shape and chance.random() < 0.8):
        if len(lengths) > rank:
            at = chance.randrange(len(lengths) - 1)
            lengths[at : at + 2] = [lengths[at] * lengths[at + 1]]
        else:
            at = chance.randrange(len(lengths))
            part = chance.choice([n for n in range(1, 130) if lengths[at] % n == 0])
            lengths[at : at + 1] = chance.sample([part, lengths[at] // part], 2)
    return tuple(lengths)

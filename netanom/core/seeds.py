"""Random generators derived from one seed by purpose, so that compared settings see the same draws."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, *keys: int | str) -> np.random.Generator:
    """The generator of one purpose, such as traffic (repeat, week) or chaff (repeat, flow, week).

    >>> bool(generator(0, "chaff", 0, 7, 1).random() == generator(0, "chaff", 0, 7, 1).random())
    True
    """
    words = [zlib.crc32(key.encode()) if isinstance(key, str) else int(key) for key in (purpose, *keys)]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))

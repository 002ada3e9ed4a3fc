"""Random generators derived from one seed by purpose, so that compared settings see the same draws.

Each use, such as one flow's chaff in one week, gets a generator of its own. So its draws do not depend on what else
the run does, or on the order of the tasks.
"""

import zlib

import numpy as np


def generator(seed: int, purpose: str, *keys: int | str) -> np.random.Generator:
    """Return a generator that depends on its arguments alone, and is independent of every other such generator.

    Args:
        seed: The scenario's seed.
        purpose: What the draws are for, such as "traffic" or "chaff".
        keys: Which of those draws, such as the repeat, the flow and the week.

    >>> bool(generator(0, "chaff", 0, 7, 1).random() == generator(0, "chaff", 0, 7, 1).random())
    True
    """
    spawn_key = []
    for key in (purpose, *keys):
        if isinstance(key, str):
            key = zlib.crc32(key.encode())  # Python's own hash of a text differs between processes.
        spawn_key.append(int(key))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))

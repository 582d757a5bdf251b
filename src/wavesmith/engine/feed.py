"""The stream of batches."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

from wavesmith.engine.recipe import Batch, Draw, Recipe
from wavesmith.engine.world import World

_AHEAD = 4


def feed(recipe: Recipe, seed: int, first: int, world: World) -> Generator[tuple[Draw, Batch], None, None]:
    """Batches from index `first` on. Threads prepare them ahead for a GPU; a CPU has no idle core to spare."""
    draws = (Draw(seed, index, world.rank, world.size) for index in count(first))
    if world.device.type == "cpu":
        yield from ((draw, recipe.batch(draw)) for draw in draws)
        return
    with ThreadPoolExecutor(_AHEAD // 2) as pool:
        pending = deque((draw, pool.submit(recipe.batch, draw)) for draw in islice(draws, _AHEAD))
        for upcoming in draws:
            pending.append((upcoming, pool.submit(recipe.batch, upcoming)))
            draw, batch = pending.popleft()
            yield draw, batch.result()

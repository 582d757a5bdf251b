"""The stream of batches."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import torch

from wavesmith.engine.recipe import Batch, Draw, Recipe
from wavesmith.engine.world import World

_MOST_THREADS = 8


def feed(recipe: Recipe, seed: int, first: int, world: World) -> Generator[tuple[Draw, Batch], None, None]:
    """Batches from index `first` on. Threads prepare them ahead for a GPU; a CPU has no idle core to spare."""
    draws = (Draw(seed, index, world.rank, world.size) for index in count(first))
    if world.device.type == "cpu":
        yield from ((draw, recipe.batch(draw)) for draw in draws)
        return

    def pinned(draw: Draw) -> Batch:
        tensors, seconds = recipe.batch(draw)
        with torch.cuda.device(world.device):  # a new thread would otherwise touch the first GPU
            return Batch({name: tensor.pin_memory() for name, tensor in tensors.items()}, seconds)

    threads = min(max(2, torch.get_num_threads()), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque((draw, pool.submit(pinned, draw)) for draw in islice(draws, 2 * threads))
        for upcoming in draws:
            pending.append((upcoming, pool.submit(pinned, upcoming)))
            draw, batch = pending.popleft()
            yield draw, batch.result()

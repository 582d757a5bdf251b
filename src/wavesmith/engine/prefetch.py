"""The stream of batches."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import torch

from wavesmith.engine.recipe import Batch, BatchKey, Recipe
from wavesmith.engine.world import World

_MOST_THREADS = 8


def prefetch(recipe: Recipe, seed: int, first: int, world: World) -> Generator[tuple[BatchKey, Batch], None, None]:
    """Batches from index `first` on. Threads prepare them ahead for a GPU; a CPU has no idle core to spare."""
    keys = (BatchKey(seed, index, world.rank, world.size) for index in count(first))
    if world.device.type == "cpu":
        yield from ((key, recipe.batch(key)) for key in keys)
        return

    def pinned(key: BatchKey) -> Batch:
        tensors, seconds = recipe.batch(key)
        with torch.cuda.device(world.device):  # a new thread would otherwise touch the first GPU
            return Batch({name: tensor.pin_memory() for name, tensor in tensors.items()}, seconds)

    threads = min(max(2, torch.get_num_threads()), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque((key, pool.submit(pinned, key)) for key in islice(keys, 2 * threads))
        for upcoming in keys:
            pending.append((upcoming, pool.submit(pinned, upcoming)))
            key, batch = pending.popleft()
            yield key, batch.result()

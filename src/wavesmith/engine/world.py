"""The device, and the processes that share a run."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from wavesmith.errors import WavesmithError
from wavesmith.nn.devices import pick_device

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wrap(self, objective: nn.Module) -> nn.Module:
        if self.size == 1:
            return objective
        # Running statistics play no part in a training step. `share_buffers` aligns them when they matter.
        return DistributedDataParallel(objective, broadcast_buffers=False)

    def share_buffers(self, module: nn.Module) -> None:
        if self.size > 1:
            for buffer in module.buffers():
                dist.broadcast(buffer, src=0)

    def from_main(self, compute: Callable[[], T]) -> T:
        """Run on the main process alone, and give every process the result, or the user's error."""
        box: list[Any] = [None]
        try:
            box[0] = compute() if self.is_main else None
        except WavesmithError as error:
            box[0] = error
        if self.size > 1:
            dist.broadcast_object_list(box, src=0)
        if isinstance(box[0], WavesmithError):
            raise box[0]
        return box[0]

    def rows(self, values: Sequence[float]) -> list[list[float]]:
        """Every process's values, by rank."""
        if self.size == 1:
            return [list(values)]
        mine = torch.tensor(values, dtype=torch.float64, device=self.device)
        everyone = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyone, mine)
        return torch.stack(everyone).tolist()

    def divide(self, compute: Callable[[range], Sequence[T]], count: int) -> list[T]:
        """Compute one result for each index below `count`, each on one process, and give all of them to all."""
        mine = list(compute(range(count * self.rank // self.size, count * (self.rank + 1) // self.size)))
        if self.size == 1:
            return mine
        shares: list[list[T]] = [[] for _ in range(self.size)]
        dist.all_gather_object(shares, mine)
        return [result for share in shares for result in share]


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    """Join the processes that torchrun started, if it did."""
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield World(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()

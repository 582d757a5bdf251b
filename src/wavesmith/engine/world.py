"""The device, and the processes that share a run."""

import importlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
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
    hosts: Any = None
    """A group for messages between the processes that need not pass through their GPUs."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wrap(self, objective: nn.Module) -> nn.Module:
        if self.size == 1:
            return objective
        # Running statistics play no part in a training step. `share_buffers` aligns them when they matter.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the newer name needs torch 2.13
            return DistributedDataParallel(objective, broadcast_buffers=False, gradient_as_bucket_view=True)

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
            dist.broadcast_object_list(box, src=0, group=self.hosts)
        if isinstance(box[0], WavesmithError):
            raise box[0]
        return box[0]

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        """In place, on the device."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def rows(self, values: Sequence[float]) -> list[list[float]]:
        """Every process's values, by rank."""
        if self.size == 1:
            return [list(values)]
        mine = torch.tensor(values, dtype=torch.float64)
        everyone = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyone, mine, self.hosts)
        return torch.stack(everyone).tolist()

    def divide(self, compute: Callable[[range], Sequence[T]], count: int) -> list[T]:
        """Compute one result for each index below `count`, each on one process, and give all of them to all."""
        mine = list(compute(range(count * self.rank // self.size, count * (self.rank + 1) // self.size)))
        if self.size == 1:
            return mine
        shares: list[list[T]] = [[] for _ in range(self.size)]
        dist.all_gather_object(shares, mine, self.hosts)
        return [result for share in shares for result in share]


@contextmanager
def join_world(device_name: str, local: tuple[Path, int, int] | None = None) -> Iterator[World]:
    """Join the processes that torchrun started, if it did, or those that `local` names: a file, a rank and a count."""
    device = pick_device(device_name)
    if local is None and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device)
        return
    store, rank, size = next(dist.rendezvous(local[0].as_uri(), *local[1:]) if local else dist.rendezvous("env://"))
    if device.type == "cuda":
        device = torch.device("cuda", rank if local else int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    # torchrun may keep its store across restarts, with the addresses of dead processes. Hosts count restarts apart.
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT") if os.environ.get("LOCAL_WORLD_SIZE") == str(size) else None
    store = dist.PrefixStore(f"{size}/{restarts}", store)
    # torch would import this later, and its default arguments would keep the group's threads alive to abort the exit.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", store=store, rank=rank, world_size=size)
    try:
        yield World(device, rank, size, dist.new_group(backend="gloo") if device.type == "cuda" else None)
    finally:
        dist.destroy_process_group()

"""Places a batch of pending pods, also when there are more than fit."""

from agmarl.allocation.api import allocate, allocate_files, allocate_snapshot
from agmarl.allocation.result import Allocation

__all__ = ["Allocation", "allocate", "allocate_files", "allocate_snapshot"]

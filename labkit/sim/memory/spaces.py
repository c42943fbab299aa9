"""An address space, and the buffers in it.

Every array and variable gets addresses far from all others. So an index that runs off the end of
one is caught, where on a GPU it would quietly land in the next.
"""

import mmap
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labkit.arithmetic import round_up

WINDOW_BITS = 48  # the bits of an address above these say which space it is in
RANK_BITS = 24  # the bits of a shared address above these say which block of a cluster owns it
NO_SUCH_RANK = 0x7F  # stands for any rank too high for those bits
RESERVED_SHARED_BYTES = 1024  # a block's own shared memory starts at this address
PAGE_BYTES = 256  # every array starts at a multiple of this, as after cudaMalloc
_WIDEST_ALIGNED_BYTES = 16


@dataclass(frozen=True)
class Buffer:
    name: str
    start: int  # in bytes from the start of its space
    size_bytes: int
    item_bytes: int = 1

    def describe(self, offset: int) -> str:
        """A byte of it, as an index where the size of an element is known."""
        unit = "element" if self.item_bytes > 1 else "byte"
        return f"{unit} {offset // self.item_bytes:,} of {self.name}"


class Space:
    """Buffers laid end to end in `data`, in one copy for each block or thread that owns one."""

    def __init__(self, name: str, number: int, spacing_bits: int) -> None:
        self.name = name
        self.window = number << WINDOW_BITS
        self.buffers = [Buffer("no array", 0, 0)]  # where null and wild pointers land
        self.size_bytes = 0
        self._spacing_bits = spacing_bits

    def allocate(self, name: str, size_bytes: int, align_bytes: int, item_bytes: int = 1) -> int:
        """Make room for a buffer, and return its address."""
        last = self.buffers[-1]
        start = round_up(last.start + last.size_bytes, align_bytes)
        self.buffers.append(Buffer(name, start, size_bytes, item_bytes))
        self.size_bytes = round_up(start + size_bytes, 16)
        return self._last_address()

    def ranks(self, addresses: np.ndarray) -> np.ndarray:
        """The block of the cluster that each address names."""
        return np.zeros_like(addresses)

    def reset(self, copies: int = 1, fill: int = 0) -> None:
        self.data = np.full(copies * self.size_bytes, fill, np.uint8)
        self._index_buffers()

    def hold(self, buffer: Buffer, array: np.ndarray) -> None:
        """Give a buffer the contents of an array."""
        self.view(buffer, array)[...] = array

    def view(self, buffer: Buffer, like: np.ndarray) -> np.ndarray:
        return np.ndarray(like.shape, like.dtype.newbyteorder("="), self.data, buffer.start)

    def fetch(self, offsets: np.ndarray, width: int) -> None:
        """Call before these bytes of `data` are used. Only `BorrowedGlobal` has anything to do."""

    def contains(self, addresses: Any) -> Any:
        """Whether generic addresses point into this space, in bounds or not."""
        return addresses >> WINDOW_BITS == self.window >> WINDOW_BITS

    def locate(
        self, addresses: np.ndarray, width: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each address as an offset into one copy of the space, and whether it is in bounds."""
        numbers, offsets = self._split(addresses)
        starts, ends = (each.take(numbers, mode="clip") for each in (self._starts, self._ends))
        in_a_buffer = numbers < len(self._ends)
        return offsets, in_a_buffer & (offsets >= starts) & (offsets + width <= ends)

    def in_one_buffer(self, offsets: np.ndarray, others: np.ndarray) -> np.ndarray:
        numbers, other_numbers = np.searchsorted(self._starts, [offsets, others], side="right")
        return numbers == other_numbers

    def describe_address(self, address: int) -> str:
        number, offset = (int(each[0]) for each in self._split(np.array([address])))
        if not 0 < number < len(self.buffers):
            return f"{int(address) % 2**64:#x}, which is in no array (a null or wild pointer)"
        buffer = self.buffers[number]
        count = buffer.size_bytes // buffer.item_bytes
        return f"{buffer.describe(offset - buffer.start)}, which has {count:,}"

    def buffer_at(self, offset: int) -> Buffer:
        return next(each for each in reversed(self.buffers) if each.start <= offset)

    def describe_offset(self, offset: int) -> str:
        buffer = self.buffer_at(offset)
        return buffer.describe(offset - buffer.start)

    def _index_buffers(self) -> None:
        self._starts = np.array([buffer.start for buffer in self.buffers])
        self._ends = self._starts + [buffer.size_bytes for buffer in self.buffers]

    def _last_address(self) -> int:
        spacing = (len(self.buffers) - 1) << self._spacing_bits
        return self.window + spacing + self.buffers[-1].start

    def _split(self, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest buffer's number, and the offset."""
        relative = addresses - self.window
        numbers = (relative + (1 << self._spacing_bits - 1)) >> self._spacing_bits
        return numbers, relative - (numbers << self._spacing_bits)


class BorrowedGlobal(Space):
    """Global memory for a sample of a large launch. It copies only the pages that are touched."""

    def __init__(self, number: int) -> None:
        super().__init__("global", number, spacing_bits=40)
        self._arrays: dict[Buffer, np.ndarray] = {}

    @cached_property
    def data(self) -> np.ndarray:  # type: ignore[override]
        return self._pages.reshape(-1)[: self.size_bytes]

    @cached_property
    def _pages(self) -> np.ndarray:
        # NumPy's own zeros come in huge pages, so each first touch would clear two megabytes.
        nbytes = round_up(self.size_bytes + 1, PAGE_BYTES)
        try:
            memory = mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)
        except OSError:
            raise MemoryError from None
        return np.frombuffer(memory, np.uint8).reshape(-1, PAGE_BYTES)

    @cached_property
    def _is_fetched(self) -> np.ndarray:
        return np.zeros(len(self._pages), bool)

    def reset(self, copies: int = 1, fill: int = 0) -> None:
        self._index_buffers()

    def hold(self, buffer: Buffer, array: np.ndarray) -> None:
        self._arrays[buffer] = array

    def fetch(self, offsets: np.ndarray, width: int) -> None:
        pages = offsets // PAGE_BYTES
        if width > _WIDEST_ALIGNED_BYTES:  # a bulk copy, which may cross pages
            ends = (offsets + width - 1) // PAGE_BYTES + 1
            pages = np.concatenate([pages, *map(np.arange, pages, ends)])
        if self._is_fetched[pages].all():
            return
        pages = np.unique(pages[~self._is_fetched[pages]])
        self._is_fetched[pages] = True
        for buffer, array in self._arrays.items():
            starts = pages * PAGE_BYTES - buffer.start
            starts = starts[(starts > -PAGE_BYTES) & (starts < buffer.size_bytes)]
            if len(starts):
                self._copy_in(buffer, array, starts)

    def _copy_in(self, buffer: Buffer, array: np.ndarray, starts: np.ndarray) -> None:
        if array.flags.c_contiguous and array.dtype.isnative:
            source = array.reshape(-1).view(np.uint8)
            whole = starts[starts + PAGE_BYTES <= len(source)] // PAGE_BYTES
            pages = source[: len(source) // PAGE_BYTES * PAGE_BYTES].reshape(-1, PAGE_BYTES)
            self._pages[buffer.start // PAGE_BYTES + whole] = pages[whole]
            starts = starts[len(whole) :]
        if not len(starts):
            return
        places = (starts[:, None] + np.arange(PAGE_BYTES)).ravel()
        items, within = np.divmod(places[places < buffer.size_bytes], array.itemsize)
        values = array.flat[items].astype(array.dtype.newbyteorder("=")).view(np.uint8)
        chosen = np.arange(len(items)) * array.itemsize + within
        self.data[buffer.start + items * array.itemsize + within] = values[chosen]


class HopperShared(Space):
    """Shared memory with the addresses that it has on Hopper, where buffers lie side by side.

    Kernels with wgmma or clusters take addresses apart, so every bit has to be the real one.
    """

    def __init__(self, number: int, cluster_blocks: int) -> None:
        super().__init__("shared", number, spacing_bits=0)
        self._cluster_blocks = cluster_blocks

    def ranks(self, addresses: np.ndarray) -> np.ndarray:
        return addresses - self.window >> RANK_BITS

    def describe_address(self, address: int) -> str:
        rank = int(self.ranks(np.array([address]))[0])
        if not self._cluster_blocks <= rank <= NO_SUCH_RANK:
            return super().describe_address(address)
        block = "a rank far too high, or negative" if rank == NO_SUCH_RANK else f"rank {rank}"
        cluster = f"the cluster has only {self._cluster_blocks} blocks"
        if self._cluster_blocks == 1:
            cluster = "there is no cluster: declare __cluster_dims__, or pass cluster="
        return f"an address in the block with {block}, though {cluster}"

    def _last_address(self) -> int:
        return self.window + RESERVED_SHARED_BYTES + self.buffers[-1].start

    def _split(self, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = addresses % 2**RANK_BITS - RESERVED_SHARED_BYTES
        ranks = self.ranks(addresses)
        # Empty dynamic memory takes no blame for what runs off the end of the array before it.
        last = max(len(self.buffers) - 1 - (not self.buffers[-1].size_bytes), 1)
        numbers = (np.searchsorted(self._starts, offsets, side="right") - 1).clip(1, last)
        return numbers * ((ranks >= 0) & (ranks < self._cluster_blocks)), offsets

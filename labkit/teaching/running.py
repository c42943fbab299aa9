"""nbgrader's executor, made to outlive a cell that hangs, kills its kernel or eats memory."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_output
from nbgrader.preprocessors import Execute
from nbgrader.utils import is_grade
from traitlets import Bool, Dict, Float, default

from labkit.teaching.limits import MAX_RESTARTS, MEMORY_GIB

STOPPED = "Stopped"  # the name of the error that such a cell is given

_LOOK_SECONDS = 0.05
_START_SECONDS = 600


class _OwnKernel(AsyncKernelManager):
    """Of this very Python, whatever kernels are installed, and with a quiet console."""

    @default("kernel_spec_manager")
    def _no_installed_kernels(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)


class ExecuteWithRestarts(Execute):
    """Such a cell gets an error, and the notebook starts again without it in a new kernel."""

    memory_gib = Float(MEMORY_GIB).tag(config=True)
    # An answer can ignore an interrupt, so a timeout ends its kernel.
    interrupt_on_timeout = Bool(False)
    error_on_timeout = Dict(None, allow_none=True)

    def preprocess(self, nb: NotebookNode, resources: Any = None) -> tuple[NotebookNode, Any]:
        self.kernel_manager_class, self.shutdown_kernel = _OwnKernel, "immediate"
        self._finished: set[int] = set()  # the cells that are not to run again
        self.startup_timeout = _START_SECONDS
        # The first cell is ours, and a slow start is no fault of the student's.
        self.timeout_func = lambda cell: _START_SECONDS if cell is nb.cells[0] else self.timeout
        restarts = 0
        while True:
            self._running, self._is_too_large = 0, False
            try:
                return super().preprocess(nb, resources)
            except CellTimeoutError:
                cause = f"It ran for more than {self.timeout} seconds."
            except (DeadKernelError, TimeoutError):
                cause = "It crashed Python."
            if self._is_too_large:
                cause = f"It took more than {self.memory_gib:g} GiB of memory."
            self._stop(nb, self._running, cause)
            restarts += not is_grade(nb.cells[self._running])
            if restarts == MAX_RESTARTS or self._running == 0:
                for index in set(range(len(nb.cells))) - self._finished:
                    if is_grade(nb.cells[index]):
                        self._stop(nb, index, "Not checked, since Python kept stopping.")
                return nb, resources

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> tuple[Any, Any]:
        if is_grade(cell) and not is_grade(self.nb.cells[index - 1]):
            self._retry_misplaced(resources, before=index)
        if index not in self._finished:
            self._running = index
            with self._watching_memory():
                super().preprocess_cell(cell, resources, index)
            if is_grade(cell):
                self._finished.add(index)
        return cell, resources

    def process_message(self, msg: dict[str, Any], cell: NotebookNode, cell_index: int) -> Any:
        """Prints and pictures are dropped: they fill memory, and a warning would cost marks."""
        if msg["msg_type"] in ("status", "error"):
            return super().process_message(msg, cell, cell_index)
        return None

    def _retry_misplaced(self, resources: Any, before: int) -> None:
        """A cell that the student moved above what it needs ran well for them, and will now."""
        for index, cell in enumerate(self.nb.cells[:before]):
            if any(output.ename == "NameError" for output in cell.outputs):
                self.preprocess_cell(cell, resources, index)

    def _stop(self, nb: NotebookNode, index: int, cause: str) -> None:
        nb.cells[index].outputs = [new_output("error", ename=STOPPED, evalue=cause, traceback=[])]
        self._finished.add(index)

    @contextmanager
    def _watching_memory(self) -> Iterator[None]:
        """By looking, since a limit on address space breaks CUDA's tools, and macOS keeps none."""
        is_over, kernel_id = threading.Event(), self.km.provisioner.pid

        def watch() -> None:
            while not is_over.wait(_LOOK_SECONDS):
                with suppress(psutil.Error):
                    kernel = psutil.Process(kernel_id)
                    family = [*kernel.children(recursive=True), kernel]
                    if sum(each.memory_info().rss for each in family) > self.memory_gib * 2**30:
                        self._is_too_large = True
                        for each in family:
                            each.kill()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            is_over.set()
            watcher.join()

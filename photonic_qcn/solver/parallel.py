"""Independent jobs under a progress bar: in threads, in processes or on a dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from rich.console import Console
from rich.progress import track

from photonic_qcn import lazy
from photonic_qcn.solver.arrays import single_threaded

T = TypeVar("T")
Batch = TypeVar("Batch")


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield `items` under a bar on standard error that vanishes at the end."""

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        return items
    return track(items, description, total, console=console, transient=True)


def run_each(
    task: Callable[..., T], cases: Sequence[tuple[Any, ...]], description: str, *, n_jobs: int
) -> list[T]:
    """`task(*case)` for every case, in order, in `n_jobs` processes; −1 uses every core."""
    results = Parallel(n_jobs, return_as="generator")(delayed(task)(*case) for case in cases)
    return list(tracked(results, description, len(cases)))


@dataclass(frozen=True)
class Workers:
    """Where batches of compiled work run, in place of `run_each`'s processes.

    Attributes:
        n_jobs: Local threads; −1 uses every core.
        scheduler: The address of a dask.distributed scheduler to use instead.
    """

    n_jobs: int = -1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.n_jobs == 0:
            raise ValueError("the number of jobs cannot be 0; give 1 or more, or -1 for every core")

    def map(
        self, work: Callable[[Batch], T], batches: Sequence[Batch], description: str
    ) -> list[T]:
        """`work` on each batch, in order. A batch must carry its own seed."""
        with self._backend(), single_threaded():
            return run_each(work, [(batch,) for batch in batches], description, n_jobs=self.n_jobs)

    @contextmanager
    def _backend(self) -> Iterator[None]:
        if self.scheduler is None:
            with parallel_config(backend="threading"):  # the compiled kernels release the GIL
                yield
            return
        try:
            client = lazy.distributed.Client(self.scheduler, timeout=10)
        except OSError:
            raise OSError(
                f"no dask scheduler answers at {self.scheduler}; check the address"
            ) from None
        with client, parallel_config(backend="dask"):
            yield


LOCAL = Workers()

"""Run batches on the workers of a Dask scheduler, which gives a lost worker's batches to others."""

import os
import pickle
import pkgutil
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from pbayes.errors import InputError
from pbayes.experiments.sweeps import devices
from pbayes.experiments.sweeps.batches import Batch, prepare
from pbayes.experiments.sweeps.results import Finished
from pbayes.experiments.sweeps.spec import Spec

_RETRIES = 2
_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_CHECKS = 5
_SECONDS_BETWEEN_LOOKS = 0.02


@contextmanager
def connect(scheduler: Any, tell: Callable[[str], None]) -> Iterator["Cluster"]:
    """The cluster at an address, or behind a ``distributed.Client``, which is left open."""
    if not find_spec("distributed"):
        raise InputError("A scheduler (--scheduler) needs Dask: pip install 'pbayes[dask]'.")
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    is_ours = not isinstance(scheduler, Client)
    if is_ours and not scheduler:  # Dask would start a cluster of its own
        raise InputError("scheduler (--scheduler) is empty. Give an address: tcp://host:8786.")
    try:
        options = {"timeout": _SECONDS_TO_CONNECT, "set_as_default": False}
        client = Client(scheduler, **options) if is_ours else scheduler
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Start one with 'dask "
            "scheduler', and give the address that it prints."
        ) from None
    try:
        yield Cluster(client, tell)
    except KilledWorker:
        raise InputError(
            "Workers died again and again on one batch, perhaps for want of memory. Lower memory "
            "(--memory), and run the sweep again."
        ) from None
    except (CancelledError, CommClosedError, ClosedClientError):
        raise ConnectionError(
            "The scheduler was lost. Start it, and run the sweep again."
        ) from None
    finally:
        if is_ours:
            with suppress(OSError):
                client.close(timeout=_SECONDS_TO_CONNECT)


class Cluster:
    """Batches are cut for the hardware of one worker, so the workers should be alike."""

    n_batches = 1  # the budget is that of one worker's thread

    def __init__(self, client: Any, tell: Callable[[str], None]) -> None:
        self._client, self._tell = client, tell
        asked = self._submit("_describe")
        next(self._as_they_end({asked: None}))
        if asked.status == "error" and isinstance(asked.exception(), InputError | ImportError):
            asked = self._submit("_describe", workers=self._fit_workers(asked.exception()))
        self.hardware = asked.result()

    def _submit(self, name: str, *arguments: Any, **options: Any) -> Any:
        return self._client.submit(_by_name(), name, *arguments, pure=False, **options)

    def _fit_workers(self, fault: Any) -> list[str]:
        """The workers that have this version of pbayes. One that joined later may not."""
        found = self._client.run(_by_name(), "_describe", on_error="return")
        fit = [address for address, result in found.items() if not isinstance(result, Exception)]
        if not fit and isinstance(fault, ImportError):
            raise InputError(f"The workers cannot run pbayes ({fault}). Install it there.")
        if not fit:
            raise fault
        return fit

    def run(self, spec: Spec, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Finished]]:
        """Each batch with its results, as it ends. One that fails is tried again."""
        import cloudpickle

        # As a task's result the spec reaches each worker once, and unlike scattered data it
        # outlives the worker that holds it. As bytes, the scheduler need not understand it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            packed = self._client.submit(bytes, cloudpickle.dumps(spec), pure=False)
        pending: dict[Any, tuple[int, int]] = {}

        def submit(number: int, n_failures: int, **options: Any) -> None:
            batch = cloudpickle.dumps(batches[number])
            future = self._submit("_run", packed, batch, priority=-number, **options)
            pending[future] = number, n_failures

        try:
            for number in range(len(batches)):
                submit(number, 0)
            for future in self._as_they_end(pending):
                number, n_failures = pending.pop(future)
                if future.status == "error" and n_failures < _RETRIES:
                    self._tell(f"A batch failed, and is tried again: {future.exception()}")
                    submit(number, n_failures + 1, workers=self._fit_workers(future.exception()))
                else:
                    yield batches[number], future.result()
                future.release()
        finally:
            for future in pending:
                future.release()

    def _as_they_end(self, pending: dict[Any, Any]) -> Iterator[Any]:
        """Futures as they end, while the caller removes them. Says so if there is no worker."""
        check_at, was_idle = 0.0, False
        while pending:
            if ended := [future for future in pending if future.done()]:
                yield from ended
                continue
            if time.monotonic() > check_at:
                if self._client.status != "running":
                    raise CancelledError
                try:
                    is_idle = not self._client.nthreads()
                except (OSError, AttributeError):  # the second, while the client is reconnecting
                    raise CancelledError from None
                if is_idle and not was_idle:
                    self._tell("The scheduler has no workers. Waiting for one to join.")
                check_at, was_idle = time.monotonic() + _SECONDS_BETWEEN_CHECKS, is_idle
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def _by_name() -> Callable[..., Any]:
    """A function that calls one of this module's on a worker, if that has the same pbayes.

    It is sent as code that needs only Python, so neither the scheduler nor a worker has to import
    anything in order to receive a task.
    """
    module, version = __name__, devices.version_of("pbayes")

    def call(name: str, *arguments: Any) -> Any:
        # Left to itself, JAX takes three quarters of a GPU at first use, and a second worker fails.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        pkgutil.resolve_name(f"{module}:_check_version")(version)
        return pkgutil.resolve_name(f"{module}:{name}")(*arguments)

    return call


def _check_version(wanted: str) -> None:
    if (found := devices.version_of("pbayes")) != wanted:
        raise InputError(
            f"A worker has pbayes {found}, and this is {wanted}. Install the same version on every "
            "machine."
        )


def _describe() -> devices.Hardware:
    return devices.hardware()


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Spec:
    """One object for all of a worker's batches, as kernels are looked up by its functions."""
    import cloudpickle

    return cloudpickle.loads(packed)


def _run(packed: bytes, batch: bytes) -> Finished:
    return prepare(_unpacked(packed), pickle.loads(batch))()

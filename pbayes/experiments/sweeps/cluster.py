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
from typing import Any, NamedTuple

import jax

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


class _Attempt(NamedTuple):
    """A task's position, how often it has failed, and the only workers that may take it, if any."""

    position: int
    n_failures: int = 0
    workers: list[str] | None = None


class Cluster:
    """Batches are cut for the hardware of one worker, so the workers should be alike."""

    n_batches = 1  # the budget is that of one worker's thread

    def __init__(self, client: Any, tell: Callable[[str], None]) -> None:
        self._client, self._tell = client, tell
        [(_, self.hardware)] = self._map("_describe", [()])

    def run(self, spec: Spec, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Finished]]:
        """Yield each batch with its results, as it ends."""
        import cloudpickle

        # As a task's result the spec reaches each worker once, and unlike scattered data it
        # outlives the worker that holds it. As bytes, the scheduler need not understand it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            packed = self._client.submit(bytes, cloudpickle.dumps(spec), pure=False)
        for position, result in self._map("_run", [(packed, pickle.dumps(x)) for x in batches]):
            yield batches[position], result

    def _map(self, name: str, tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Call a function of this module for each task, and yield its position and its result."""
        pending: dict[Any, _Attempt] = {}

        def submit(attempt: _Attempt) -> None:
            options = {"pure": False, "priority": -attempt.position, "workers": attempt.workers}
            future = self._client.submit(_by_name(), name, *tasks[attempt.position], **options)
            pending[future] = attempt

        try:
            for position in range(len(tasks)):
                submit(_Attempt(position))
            for future in self._as_they_end(pending):
                position, n_failures, _ = pending.pop(future)
                if not future.done():  # all the workers that could take it have left
                    submit(_Attempt(position, n_failures))
                elif future.status == "error" and n_failures < _RETRIES:
                    workers = self._workers_after(future.exception())
                    self._tell(f"A batch failed, and is tried again: {future.exception()}")
                    submit(_Attempt(position, n_failures + 1, workers))
                else:
                    yield position, future.result()
                future.release()
        finally:
            for future in pending:
                future.release()

    def _workers_after(self, fault: BaseException) -> list[str] | None:
        """Return the workers that have this version of pbayes, or None if any worker will do."""
        if not isinstance(fault, InputError | ImportError):
            return None
        found = self._client.run(_by_name(), "_describe", on_error="return")
        fit = [address for address, result in found.items() if not isinstance(result, Exception)]
        if not fit and isinstance(fault, ImportError):
            raise InputError(f"The workers cannot run pbayes ({fault}). Install it there.")
        return fit or None

    def _as_they_end(self, pending: dict[Any, _Attempt]) -> Iterator[Any]:
        """Yield futures as they end or lose their workers, while the caller removes them.

        A worker that a nanny has restarted has a new address, so a task that is tied to the old
        one would wait for ever.
        """
        check_at, was_idle = 0.0, False
        while pending:
            if ended := [future for future in pending if future.done()]:
                # What has succeeded is saved before a failure can end the sweep.
                yield from sorted(ended, key=lambda future: future.status != "finished")
                continue
            if time.monotonic() > check_at:
                if self._client.status != "running":
                    raise CancelledError
                try:
                    alive = set(self._client.nthreads())
                except (OSError, AttributeError):  # the second, while the client is reconnecting
                    raise CancelledError from None
                if not alive and not was_idle:
                    self._tell("The scheduler has no workers. Waiting for one to join.")
                for future, attempt in list(pending.items()):
                    if attempt.workers and alive.isdisjoint(attempt.workers):
                        yield future
                check_at, was_idle = time.monotonic() + _SECONDS_BETWEEN_CHECKS, not alive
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
    spec = pickle.loads(packed)
    if spec.has_own_code:
        jax.clear_caches()  # the user's code may have been edited since this worker compiled it
    return spec


def _run(packed: bytes, batch: bytes) -> Finished:
    return prepare(_unpacked(packed), pickle.loads(batch))()

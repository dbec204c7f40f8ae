"""Run batches on the workers of a Dask scheduler, which gives a lost worker's batches to others."""

import operator
import os
import pkgutil
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from pbayes.errors import InputError
from pbayes.experiments.sweeps import devices
from pbayes.experiments.sweeps.batches import Batch, prepare
from pbayes.experiments.sweeps.results import Finished
from pbayes.experiments.sweeps.spec import Spec

_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_CHECKS = 5
_SECONDS_BETWEEN_LOOKS = 0.02


@contextmanager
def connect(scheduler: Any, tell: Callable[[str], None]) -> Iterator["Cluster"]:
    """The cluster at an address, or behind a ``distributed.Client``, which is left open."""
    if not find_spec("distributed"):
        raise InputError("A scheduler (--scheduler) needs Dask: pip install 'pbayes[dask]'.")
    from distributed import Client, KilledWorker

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
    except CancelledError:
        raise ConnectionError(
            "The scheduler was lost. Start it, and run the sweep again."
        ) from None
    finally:
        if is_ours:
            client.close()


class Cluster:
    """Batches are cut for the hardware of one worker, so the workers should be alike."""

    n_batches = 1  # the budget is that of one worker's thread

    def __init__(self, client: Any, tell: Callable[[str], None]) -> None:
        self._client, self._tell = client, tell
        asked = self._submit(self._remote("_describe"), pure=False)
        next(self._as_they_end([asked]))
        if isinstance(error := asked.exception(), ImportError):
            raise InputError(f"The workers cannot run pbayes ({error}). Install it there.")
        found, self.hardware = asked.result()
        if found != devices.version_of("pbayes"):
            raise InputError(
                f"The workers have pbayes {found}, and this is {devices.version_of('pbayes')}. "
                "Install the same version on every machine."
            )

    def _remote(self, name: str) -> Any:
        """A function of this module. Workers look it up, so the scheduler needs no pbayes."""
        return self._client.submit(pkgutil.resolve_name, f"{__name__}:{name}", pure=False)

    def _submit(self, function: Any, *arguments: Any, **options: Any) -> Any:
        return self._client.submit(operator.call, function, *arguments, **options)

    def run(self, spec: Spec, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Finished]]:
        """Each batch with its results, as it ends."""
        import cloudpickle

        # As a task's result the spec reaches each worker once, and unlike scattered data it
        # outlives the worker that holds it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            packed = self._client.submit(bytes, cloudpickle.dumps(spec), pure=False)
        run, name = self._remote("_run"), f"pbayes-sweep-{uuid.uuid4().hex}"
        pending = {
            self._submit(run, packed, tuple(batch), key=(name, i), priority=-i): batch
            for i, batch in enumerate(batches)
        }
        try:
            for future in self._as_they_end(list(pending)):
                yield pending.pop(future), future.result()
                future.release()
        finally:
            for future in pending:
                future.release()

    def _as_they_end(self, futures: list[Any]) -> Iterator[Any]:
        """Like ``as_completed``, but says so when there is no worker to wait for."""
        from distributed import as_completed

        ending, check_at, was_idle = as_completed(futures, loop=self._client.loop), 0.0, False
        while not ending.is_empty():
            if ending.has_ready():
                yield next(ending)
                continue
            if time.monotonic() > check_at:
                if self._client.status != "running":
                    raise CancelledError
                is_idle = not self._client.nthreads()
                if is_idle and not was_idle:
                    self._tell("The scheduler has no workers. Waiting for one to join.")
                check_at, was_idle = time.monotonic() + _SECONDS_BETWEEN_CHECKS, is_idle
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def _share_the_card() -> None:
    """Left to itself, JAX takes three quarters of a GPU at first use, and a second worker fails."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _describe() -> tuple[str, devices.Hardware]:
    _share_the_card()
    return devices.version_of("pbayes"), devices.hardware()


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Spec:
    """One object for all of a worker's batches, as kernels are looked up by its functions."""
    import cloudpickle

    return cloudpickle.loads(packed)


def _run(packed: bytes, batch: tuple[Any, ...]) -> Finished:
    _share_the_card()
    return prepare(_unpacked(packed), Batch(*batch))()

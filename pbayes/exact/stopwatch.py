"""Time a computation without its compilation, which on a small table would hide all the rest."""

import time
from typing import Any, Self

import jax

_COMPILING = "/jax/core/compile/"  # the events of tracing, lowering and compiling


class Stopwatch:
    """A context that counts ``seconds``, and pauses while JAX traces or compiles.

    JAX computes in the background. So wait for one result before compiling the next function.
    """

    #: Wall time. A benchmark may put ``time.process_time`` in its place.
    clock = staticmethod(time.perf_counter)

    def __enter__(self) -> Self:
        self.seconds = 0.0
        self._pauses = 0  # One trace may lie inside another.
        jax.monitoring.register_scalar_listener(self._on_start_of)
        jax.monitoring.register_event_duration_secs_listener(self._on_end_of)
        self._since = self.clock()
        return self

    def __exit__(self, *error: object) -> None:
        self._count()
        jax.monitoring.unregister_scalar_listener(self._on_start_of)
        jax.monitoring.unregister_event_duration_listener(self._on_end_of)

    def _on_start_of(self, event: str, *values: Any, **details: Any) -> None:
        self._count()
        self._pauses += event.startswith(_COMPILING)

    def _on_end_of(self, event: str, *values: Any, **details: Any) -> None:
        self._count()
        self._pauses -= event.startswith(_COMPILING)

    def _count(self) -> None:
        now = self.clock()
        if not self._pauses:
            self.seconds += now - self._since
        self._since = now

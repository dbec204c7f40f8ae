"""Process-wide settings, which only the command line may change."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

_MOST_CACHE_BYTES = 500_000_000


def start_jax() -> None:
    """Keep compiled kernels between runs, in a folder that only this user can write to.

    JAX's own ``JAX_COMPILATION_CACHE_DIR`` chooses another folder.
    """
    import jax

    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = platformdirs.user_cache_path("pbayes") / "jax"
    with suppress(OSError):  # without a cache, commands are only slower
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        if not hasattr(os, "getuid") or folder.stat().st_uid == os.getuid():
            jax.config.update("jax_compilation_cache_dir", str(folder))
            _trim(folder)


def _trim(folder: Path) -> None:
    """Delete the kernels that were used longest ago, as far as the cache is past its size."""
    entries = sorted(((path.stat(), path) for path in folder.glob("*-cache")), key=_last_use)
    excess = sum(status.st_size for status, _ in entries) - _MOST_CACHE_BYTES
    for status, path in entries:
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size


def _last_use(entry: tuple[os.stat_result, Path]) -> float:
    return max(entry[0].st_atime, entry[0].st_mtime)


def repairs_cache(warning: str) -> bool:
    """If this is JAX's warning of a damaged kernel, delete it, or JAX would never write it anew."""
    damaged = re.match(r"Error reading persistent compilation cache entry for '(.+?)'", warning)
    if damaged:
        import jax

        with suppress(OSError):
            folder = Path(jax.config.values["jax_compilation_cache_dir"])
            for path in folder.glob(f"{glob.escape(damaged[1])}-*-cache"):
                path.unlink()
    return bool(damaged)

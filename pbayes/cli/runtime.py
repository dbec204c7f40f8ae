"""Process-wide settings, which only the command line may change."""

import os
from contextlib import suppress

import platformdirs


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

"""The process-wide JAX settings of a command. The library itself never changes any."""

import os
import warnings

import jax
import platformdirs

import fastdyna
from fastdyna.experiments.program_cache import trim


def configure_jax() -> None:
    # Each thread of the runner then computes its own runs, with no hand-over to JAX's threads.
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = platformdirs.user_cache_path("fastdyna", appauthor=False) / "jax"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        trim(cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # JAX compiles afresh when the cache fails it, but warns once for every program.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    # The runner reports a fallback itself, with the agent's label.
    warnings.filterwarnings("ignore", category=fastdyna.FallbackWarning)

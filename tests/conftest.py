import os
import shutil
import tempfile


def pytest_configure(config):
    """Give the tests, their workers and the commands they start one throwaway cache."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        return
    cache = tempfile.mkdtemp(prefix="fastdyna-tests-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(cache, "jax")
    os.environ["MPLCONFIGDIR"] = os.path.join(cache, "matplotlib")

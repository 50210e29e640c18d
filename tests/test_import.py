import os
import subprocess
import sys

SCRIPT = """
import jax

settings = dict(jax.config.values)
import fastdyna

for name in fastdyna.__all__:
    getattr(fastdyna, name)
fastdyna.TMaze(), fastdyna.make_agent("synthdyna")
assert {name: jax.config.values[name] for name in settings} == settings
"""


def test_importing_changes_no_setting_and_starts_no_back_end():
    # Starting a back end would raise an error, since this platform does not exist.
    environment = os.environ | {"JAX_PLATFORMS": "absent"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)

"""Saving and loading trained generators, and planning with a loaded one."""

from os import PathLike
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from fastdyna.errors import InputError
from fastdyna.experiments import storage
from fastdyna.models.base import Context, Model
from fastdyna.models.generator import Generator, GeneratorModel
from fastdyna.models.synthdyna_prime import Frozen

_WEIGHTS = ("hidden.weight", "hidden.bias", "output.weight", "output.bias")


class Pretrained(Model):
    """Plans with a given generator and never changes it."""

    generator: Generator

    @property
    def period(self) -> int:
        return 256

    def init(self, context: Context, key: PRNGKeyArray) -> Frozen:
        features, actions = context.theta.shape
        own, outputs = self.generator.features, len(self.generator.output.bias)
        if (own, outputs - 2 * own - 1) != (features, actions):
            raise ValueError(
                f"the generator is for {own} features and {outputs - 2 * own - 1} actions, but the"
                f" environment has {features} and {actions}"
            )
        return Frozen(self.generator)

    words = GeneratorModel.words  # type: ignore[assignment]
    prepare = GeneratorModel.prepare  # type: ignore[assignment]
    sample = GeneratorModel.sample  # type: ignore[assignment]


def generator_arrays(generator: Generator) -> dict[str, Array]:
    """All that rebuilds a generator, or one for each run, by name."""
    features = jnp.full(generator.hidden.bias.shape[:-1], generator.features, jnp.int32)
    return dict(zip(_WEIGHTS, _weights(generator), strict=True)) | {"features": features}


def save_generators(path: str | PathLike[str], **generators: Generator) -> None:
    """Stores under each label one generator, or those of all runs: `state.memory.generator`."""
    parts = {}
    for label, generator in generators.items():
        arrays = jax.device_get(generator_arrays(generator))
        alone = np.ndim(arrays["features"]) == 0
        parts[label] = {name: np.asarray(x)[None] if alone else x for name, x in arrays.items()}
    storage.write_archive(Path(path), storage.GENERATORS_VERSION, parts)


def load_generator(path: str | PathLike[str], label: str, run: int = 0) -> Generator:
    """One run's generator, from a file of `save_generators` or from an experiment's folder."""
    path = Path(path) / storage.GENERATORS if Path(path).is_dir() else Path(path)
    parts = storage.read_archive(path, storage.GENERATORS_VERSION)
    if label not in parts:
        raise InputError(f"{path} has no generator of {label!r}, only of {', '.join(parts)}")
    with storage.reading(path):
        features, weights = parts[label]["features"], [parts[label][name] for name in _WEIGHTS]
    if not 0 <= run < len(features):
        raise InputError(f"{path} has the runs 0 to {len(features) - 1} of {label}, not {run}")
    # Only the number of features is static: the other sizes come with the weights.
    frame = jax.eval_shape(lambda: Generator(int(features[run]), 1, 1, 1, jax.random.key(0)))
    return eqx.tree_at(_weights, frame, [jnp.asarray(x[run]) for x in weights])


def _weights(generator: Generator) -> list[Any]:
    return [x for layer in (generator.hidden, generator.output) for x in (layer.weight, layer.bias)]

import signal
import threading

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fastdyna
from fastdyna import threads


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 3)


@eqx.filter_jit
def with_size(each, shift):
    """Each entry, shifted, and the size of the part that it was in."""
    return each + shift, jnp.full_like(each, len(each))


def test_the_parts_are_equal_and_come_back_in_order(three_cores):
    shifted, sizes = threads.across_cores(with_size, jnp.arange(7), 10)
    assert (shifted.tolist(), set(sizes.tolist())) == (list(range(10, 17)), {3})


def test_the_parts_run_at_the_same_time(three_cores):
    meeting = threading.Barrier(2, timeout=20)

    @eqx.filter_jit
    def meet(each):
        return jax.pure_callback(lambda x: np.full_like(x, meeting.wait()), each, each)

    assert sorted(threads.across_cores(meet, jnp.arange(2)).tolist()) == [0, 1]


def test_an_interrupt_does_not_wait_for_the_parts(three_cores):
    caught, finished = threading.Event(), []

    def interrupt(x):
        if x[0]:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            finished.append(caught.wait(20))
        return x

    with pytest.raises(KeyboardInterrupt):
        function = eqx.filter_jit(lambda each: jax.pure_callback(interrupt, each, each))
        threads.across_cores(function, jnp.arange(2))
    assert not finished
    caught.set()


def test_the_parts_keep_the_x64_of_the_caller(three_cores):
    with jax.enable_x64():
        shifted, _ = threads.across_cores(with_size, jnp.arange(2), np.array([2.0**-40]))
        assert shifted.tolist() == [2.0**-40, 1 + 2.0**-40]


def test_a_transformation_or_a_large_result_gets_one_call(three_cores, monkeypatch):
    each = jnp.arange(7)

    def sizes(shift=0):
        return threads.across_cores(with_size, each, shift)[1]

    assert (jax.jit(sizes)() == 7).all() and (jax.vmap(sizes)(each) == 7).all()
    monkeypatch.setattr(threads, "memory_bytes", lambda: 100)
    assert (sizes() == 7).all()


def test_threads_change_no_bit_of_a_simulation(three_cores):
    env, agent = fastdyna.TMaze(), fastdyna.make_agent("oracle")
    keys = jax.random.split(jax.random.key(0), 5)

    def run(env, agent):
        return fastdyna.simulate(env, agent, keys, episodes=15_000, snapshot_every=5000)

    jax.tree.map(np.testing.assert_array_equal, run(env, agent), jax.jit(run)(env, agent))

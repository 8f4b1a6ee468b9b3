"""Faults in JAX. Each imports it itself, since the tests' process should not load it."""

from support.faults import instead_of
from trainmark.worker.job import Job


def allocate_too_much():
    import jax

    @instead_of(Job.train)
    def _(*arguments):
        jax.numpy.ones((2**22, 2**23)).block_until_ready()


def sum_gradients():
    import jax

    assert jax.lax.pmean
    jax.lax.pmean = jax.lax.psum

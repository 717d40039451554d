"""Chooses the backend on which another backend's failures are tried."""

from oddout.run.config import Backend, Config
from oddout.run.images.recipe import locked_jax_versions


def find_reference(config: Config, backend: Backend) -> Backend | None:
    """Return the first reference backend with the JAX of `backend`, else the first, else None."""
    locked_version = locked_jax_versions()[-1]
    candidates = config.reference_backends
    with_same_jax = [
        candidate
        for candidate in candidates
        if (candidate.jax or locked_version) == (backend.jax or locked_version)
    ]
    return next(iter(with_same_jax or candidates), None)

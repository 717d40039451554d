"""Run one JAX test suite on ROCm, CUDA and CPU, and explain what fails on one backend only."""

__version__ = "0.1.0"

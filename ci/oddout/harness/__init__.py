"""Runs a pytest suite beside the device: `python -m oddout.harness JOB.json`."""

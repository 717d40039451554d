#!/bin/sh
# Fails unless every library that JAX's ROCm plugin links can be found. Without this, a base
# image of the wrong ROCm release is only noticed on the GPU machine, as a fall-back to the CPU.
# Usage: check-libraries.sh VENV
set -eu
libraries=$(find "$1" -name '*.so' \( -path '*/jax_plugins/xla_rocm*' -o -path '*/jax_rocm*' \))
if [ -z "$libraries" ]; then
    echo "JAX's ROCm plugin is not installed in $1."
    exit 1
fi
missing=$(echo "$libraries" | xargs ldd 2>&1 | awk '/not found/ && !seen[$0]++')
if [ -n "$missing" ]; then
    echo "$missing"
    echo "JAX's ROCm plugin needs the libraries above, which the base image lacks."
    echo "Set base-image to the ROCm release that the plugin was built for, or correct toolkit."
    exit 1
fi

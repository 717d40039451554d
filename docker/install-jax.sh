#!/bin/sh
# Makes the part of the test environment that all projects share: JAX, the vendor's wheels, pytest.
# Usage: install-jax.sh RECIPE_FOLDER VENV PYTHON
set -eu
cd "$1"
venv=$2
# shellcheck source=installer.sh
. ./installer.sh

# Relocatable, so that a copy of it is an environment of its own.
"$UV" venv --no-project --allow-existing --relocatable --python "$3" "$venv"
add -r locked.txt
add -r jax.txt

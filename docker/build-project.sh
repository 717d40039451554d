#!/bin/sh
# Builds the package at DIRECTORY/PATH as a wheel, and unpacks that into DIRECTORY/built.
# Usage: build-project.sh DIRECTORY PYTHON PATH [UV_OPTION...]
set -eu
cd "$1"
python=$2
path=$3
shift 3
# shellcheck source=installer.sh
. ./installer.sh

"$UV" pip install --python "$python" --no-deps --link-mode copy \
    --build-constraints constraints.txt --target built "$@" "./$path"

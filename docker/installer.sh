# shellcheck shell=sh
# Sourced by the other scripts, in the recipe's folder. Finds uv, and defines `add`.
if [ -f sources.env ]; then
    # shellcheck source=/dev/null
    . ./sources.env
fi
if [ -z "${UV:-}" ]; then # in an image, which keeps uv for its later layers
    UV=/opt/oddout/libexec/uv
    export UV_CACHE_DIR="${TMPDIR:-/tmp}/uv-cache" UV_PYTHON_DOWNLOADS=never
    if [ ! -x "$UV" ]; then
        pip_python=python3
        if ! python3 -m pip --version >/dev/null 2>&1; then
            python3 -m venv /tmp/pip
            pip_python=/tmp/pip/bin/python
        fi
        "$pip_python" -m pip install --quiet --no-cache-dir --root-user-action=ignore \
            --target /tmp/uv 'uv==0.14.0'
        mkdir -p "${UV%/*}"
        cp /tmp/uv/bin/uv "$UV"
    fi
fi

add() {
    "$UV" pip install --python "${venv:?}" --compile-bytecode "$@"
}

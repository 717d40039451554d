#!/bin/sh
# Adds the project's requirements to what install-jax.sh made, or with PYTHON to an image's packages.
# Usage: install.sh RECIPE_FOLDER VENV [PYTHON]
set -eu
cd "$1"
venv=$2
python=${3:-}
# shellcheck source=installer.sh
. ./installer.sh

# Installs what uv resolved for the project, with these options: PyPI's packages by version and
# hash, and any others by their URL.
add_resolved() {
    if [ -s pinned.txt ]; then add --no-deps "$@" -r pinned.txt; fi
    if [ -f pylock.toml ]; then add --preview-features pylock --reinstall -r pylock.toml; fi
}

# The packages in built.txt are built before each run, and must not come from an index.
if [ -n "$python" ] && "$python" -c 'import importlib.util as u; exit(not u.find_spec("jax"))'; then
    if [ ! -f "$venv/pyvenv.cfg" ]; then # unless oddout built that image too
        "$UV" venv --no-project --allow-existing --python "$python" "$venv"
        own=$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')
        "$python" -c 'import sys; print(f"import site; list(map(site.addsitedir, {sys.path[1:]}))")' \
            >"$own/image.pth"
    fi
    # The image's own packages show through, and its JAX and what that was built against stay.
    printf '%s\n' jax jaxlib numpy ml-dtypes >kept.txt
    if "$python" -c 'import scipy' 2>/dev/null; then echo scipy >>kept.txt; fi
    add_resolved --excludes kept.txt
    cat built.txt >>kept.txt
    cat common.in project.txt >wanted.txt
    add --excludes kept.txt -r wanted.txt
else
    if [ -n "$python" ]; then
        sh install-jax.sh . "$venv" "$python"
    fi
    # uv keeps each version in its output file that the backend's JAX and the harness accept.
    cp pinned.txt accepted.txt
    if [ -s pinned.txt ]; then
        "$UV" pip compile --quiet --python "$venv" --output-file accepted.txt jax.txt common.in
    fi
    add_resolved --overrides accepted.txt
    # The project may move any locked version but JAX's.
    cat jax.txt project.txt >wanted.txt
    add --overrides jax.txt --excludes built.txt -r wanted.txt
fi
if [ -d wheels ]; then
    add --no-deps --reinstall wheels/*.whl
fi
# The installer records the URL of a requirement (PEP 610), which may hold a login.
find "$venv" -name direct_url.json -exec sed -i -E 's#://[^/"]+@#://#' {} +
# Every report repeats this list.
"$venv/bin/python" -I list-overridden.py . >"$venv/overridden.txt"
sed 's/^/overridden: /' "$venv/overridden.txt"

"""The scripts in docker/, which make the environment of images and of the venv runner."""

import base64
import os
import subprocess
import sys

from uv import find_uv_bin

from oddout.run.config import load_config
from oddout.run.images.recipe import DOCKER_FOLDER, environment_recipe, write_recipe
from tests.mirror import Quiet, serving, wheel
from tests.projects import write_files

LOGIN = "lab:wheel-secret"


def test_the_login_in_a_requirements_url_is_not_in_the_environment(project, tmp_path):
    name, content = wheel("labtool", "1", "")

    class Private(Quiet):
        def do_GET(self):
            if (
                self.headers["Authorization"]
                == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
            ):
                return self.answer(200, content)
            return self.answer(401)

        do_HEAD = do_GET

    config, recipe, venv = load_config(project.root), tmp_path / "recipe", tmp_path / "venv"
    with serving(Private) as port:
        without_jax = {"locked.txt": "packaging\n", "jax.txt": ""}
        own = {"project.txt": f"labtool @ http://{LOGIN}@127.0.0.1:{port}/{name}\n"}
        write_recipe(environment_recipe(config, config.backends["cpu"]) | without_jax | own, recipe)
        env = os.environ | {"UV": find_uv_bin(), "NO_PROXY": "127.0.0.1"}
        for script, *more in (["install-jax.sh", sys.executable], ["install.sh"]):
            subprocess.run(["sh", recipe / script, recipe, venv, *more], env=env, check=True)

    (origin,) = venv.glob("lib/*/site-packages/labtool-*/direct_url.json")
    assert f"http://127.0.0.1:{port}/{name}" in origin.read_text()
    files = [path for path in venv.rglob("*") if path.is_file() and not path.is_symlink()]
    assert not [path for path in files if b"wheel-secret" in path.read_bytes()]


def test_a_layer_holds_only_what_changed_and_lists_what_went(tmp_path):
    write_files(tmp_path / "venv", {"same": "", "a/edited": "", "old/file": ""})
    script = "cd venv; echo 1 >a/edited; rm -r old; mkdir new; ln -s ../same new/link"
    command = [sys.executable, DOCKER_FOLDER / "keep-changes.py", "venv", "changes", "sh", "-c"]
    subprocess.run([*command, script], cwd=tmp_path, check=True)
    changes = tmp_path / "changes"
    kept = {str(path.relative_to(changes)) for path in changes.rglob("*") if not path.is_dir()}
    assert kept == {"a/edited", "new/link", "removed"}
    assert set((changes / "removed").read_text().split("\0")) == {"venv/old", "venv/old/file", ""}
    assert subprocess.run([*command, "exit 3"], cwd=tmp_path).returncode == 3

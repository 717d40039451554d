"""Removes what oddout made, and nothing that is in use. Each function names what it removed."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from docker.errors import APIError

from oddout.formats.folder import SELF_IGNORE
from oddout.publish.reports.destination import OUTPUTS, check_destination
from oddout.run.images.engine import OWNED, Engine
from oddout.run.matrix.causes import EARLIER_CAUSES
from oddout.run.matrix.results import runs_in
from oddout.run.matrix.run_files import remove_run
from oddout.run.runners.sandbox import JOB_LABEL, PROCESS_LABEL, job_label, process_space, remove
from oddout.run.storage import cache_root


def remove_leftover_containers(engine: Engine) -> list[str]:
    removed = []
    for container in engine.api.containers(all=True, filters={"label": f"{OWNED}=container"}):
        labels = container["Labels"]
        of_this_job = job_label() and labels.get(JOB_LABEL) == job_label()
        if of_this_job or _has_ended(labels.get(PROCESS_LABEL, "")):
            remove(engine, container["Id"])
            removed.append(f"container {container['Names'][0].lstrip('/')}")
    return removed


def remove_images(engine: Engine) -> list[str]:
    # By name too, since an image that someone built on one of ours inherits the label.
    images = engine.client.images.list(filters={"label": f"{OWNED}=image"})
    removed = []
    for tag in (tag for image in images for tag in image.tags):
        if re.fullmatch(
            r"(localhost/|docker.io/library/)?oddout-(\w+:[0-9a-f]{12}|empty:latest)", tag
        ):
            with contextlib.suppress(APIError):  # in use
                engine.api.remove_image(tag)
                removed.append(f"image {tag}")
    return removed


def remove_cache_volumes(engine: Engine) -> list[str]:
    removed = []
    for volume in engine.client.volumes.list(filters={"label": f"{OWNED}=cache"}):
        with contextlib.suppress(APIError):  # in use
            volume.remove()
            removed.append(f"volume {volume.name}")
    return removed


def remove_local_caches() -> list[str]:
    # ODDOUT_CACHE_DIR may be shared, so only folders named by one of oddout's hashes go.
    folders = [
        folder
        for kind in ("compiled", "built", "clones", "resolutions", "venvs", "libraries", "files")
        for folder in (cache_root() / kind).glob("*")
        if re.fullmatch(r"(\w+-)?[0-9a-f]{12}", folder.name)
    ]
    for folder in folders:
        shutil.rmtree(folder)
    return list(map(str, folders))


def remove_results(out: Path) -> list[str]:
    check_destination(out)
    runs = [path for path, _ in reversed(runs_in(out))]
    reports = [path for name in (*OUTPUTS, EARLIER_CAUSES) if (path := out / name).exists()]
    if (ignore := out / ".gitignore").is_file() and ignore.read_bytes() == SELF_IGNORE.encode():
        reports.append(ignore)
    for path in runs:
        remove_run(path)
    for path in reports:
        path.unlink()
    for empty in [*(path.parent for path in runs), out]:
        with contextlib.suppress(OSError):
            empty.rmdir()
    return [str(path) for path in [*runs, *reports]]


def _has_ended(process: str) -> bool:
    space, _, pid = process.rpartition("/")
    if space != process_space():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:  # alive, and another user's
        pass
    return False

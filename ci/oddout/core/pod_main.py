"""The first process of a Kubernetes pod, and the programs that the host runs in that pod.

It starts the harness, and keeps its results until the host has fetched them.
"""

import json
import os
import select
import signal
import sys
import tarfile
import time
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

from oddout.core.errors import CannotRunError
from oddout.core.files import write_atomically
from oddout.core.platforms import platform_named
from oddout.core.platforms.base import Machine

LAUNCH = "launch.json"  # by oddout: the harness's command, folder and variables
STARTED = "started"  # by oddout, once all else has arrived
RELEASED = "released"  # by oddout, once it has the results
OUTPUT = "output.txt"
ENDING = "ending.json"
CACHE = "cache"
# The parts of the harness's cache that oddout keeps for later pods.
CARRIED = ("programs", "suites", "confirmations")
_RECEIVED = "received.json"
HEARTBEAT_SECONDS = 5
_TICK = 0.05


def supervise(root: Path) -> int:
    """Whatever the tests do, the pod fails only if it is stopped."""
    stop_requests: list[float] = []
    signal.signal(signal.SIGTERM, lambda *_: stop_requests.append(time.monotonic()))
    launch = json.loads((root / LAUNCH).read_bytes())
    (root / _RECEIVED).write_text(json.dumps(_programs(root)))
    os.chdir(launch["folder"])
    env = {name: value for name, value in (os.environ | launch["env"]).items() if value is not None}
    with (root / OUTPUT).open("wb") as output:
        both = [(os.POSIX_SPAWN_DUP2, output.fileno(), stream) for stream in (1, 2)]
        harness = os.posix_spawn(launch["command"][0], launch["command"], env, file_actions=both)
    status = _wait(harness, stop_requests, launch["seconds_to_stop"])
    ending = {"status": status, "stopped": bool(stop_requests)}
    write_atomically(root / ENDING, json.dumps(ending))
    while not (root / RELEASED).exists():
        time.sleep(_TICK)
    return 128 + signal.SIGTERM if ending["stopped"] else 0


def _wait(harness: int, stop_requests: list[float], seconds_to_stop: float) -> int:
    asked_to_stop = False
    while True:
        child, status = os.waitpid(-1, os.WNOHANG)  # orphans too, as process 1 must
        if child == harness:
            return os.waitstatus_to_exitcode(status)
        if stop_requests and not asked_to_stop:
            os.kill(harness, signal.SIGTERM)
            asked_to_stop = True
        elif stop_requests and time.monotonic() - stop_requests[0] > seconds_to_stop:
            os.kill(harness, signal.SIGKILL)
        if not child:
            time.sleep(_TICK)


def follow(root: Path, offset: int) -> None:
    """Copy the harness's output from `offset` on; then write its ending on standard error."""
    (root / OUTPUT).touch()
    last_heartbeat = time.monotonic()
    with (root / OUTPUT).open("rb") as output:
        output.seek(offset)
        while True:
            ended = (root / ENDING).exists()
            if chunk := output.read(1 << 16):
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
            elif ended:
                ending = json.loads((root / ENDING).read_bytes()) | {"size": output.tell()}
                print(json.dumps(ending), file=sys.stderr, flush=True)
                return
            elif _hung_up(_TICK):
                return
            elif time.monotonic() - last_heartbeat > HEARTBEAT_SECONDS:
                # Lets oddout tell a slow test from a dead connection.
                print(file=sys.stderr, flush=True)
                last_heartbeat = time.monotonic()


def pack_cache(root: Path) -> None:
    """Less the programs that oddout has already."""
    received = json.loads((root / _RECEIVED).read_bytes()).items() & _programs(root).items()
    top = root / CACHE / "harness"
    others = [path for path in top.glob("*") if path.name not in CARRIED]
    # Not pytest's own: --lf would then follow whichever shard had finished last.
    others += [path for path in top.glob("suites/*/*") if path.is_dir()]
    top.mkdir(parents=True, exist_ok=True)
    pack(top, {name for name, _ in received} | {str(p.relative_to(top.parent)) for p in others})


def _programs(root: Path) -> dict[str, int]:
    """With their inodes, since a program is only ever replaced."""
    paths = (root / CACHE).glob("harness/programs/*/*")
    return {str(p.relative_to(root / CACHE)): p.stat().st_ino for p in paths if p.is_file()}


def pack(folder: Path, left_out: Collection[str] = ()) -> None:
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        archive.add(folder, folder.name, filter=lambda m: None if m.name in left_out else m)
    sys.stdout.buffer.flush()
    # The end of the output can be lost if the process exits first:
    # https://github.com/kubernetes/kubernetes/issues/124571
    _hung_up(60)


def find_gpus(platform_name: str) -> None:
    platform, machine = platform_named(platform_name), Machine.this()
    gpus = []
    try:
        gpus = platform.discover(machine)
        platform.check_access(gpus, machine)
        print(json.dumps({"gpus": [asdict(gpu) for gpu in gpus]}))
    except CannotRunError as error:
        print(json.dumps({"gpus": [asdict(gpu) for gpu in gpus], "error": error.cause}))


def _hung_up(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["supervise", root]:
            sys.exit(supervise(Path(root)))
        case ["follow", root, offset]:
            follow(Path(root), int(offset))
        case ["pack", out]:
            pack(Path(out))
        case ["pack-cache", root]:
            pack_cache(Path(root))
        case ["find-gpus", platform_name]:
            find_gpus(platform_name)

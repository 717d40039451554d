"""The process that workers are forked from. It has imported pytest and JAX, and run neither.

A request is a worker's number: with a socket to start that worker, without to kill it. Each
answer is a line with a worker's number and exit code.
"""

import gc
import os
import select
import signal
import socket
import sys
from pathlib import Path

from oddout.harness import bytecode, processes

READY = b"ready\n"
NUMBER_BYTES = 4


def main() -> None:
    descriptor, controller, scratch, preload = sys.argv[1:]
    processes.die_with_parent(int(controller), signal.SIGTERM)
    bytecode.redirect(Path(scratch))
    gc.disable()
    from oddout.harness.worker.main import serve
    from oddout.harness.worker.preload import preload_jax

    preloaded = preload_jax() if preload == "preload" else None
    gc.freeze()  # or each worker's collector would visit, and so copy, every page
    gc.enable()
    with socket.socket(fileno=int(descriptor)) as control:
        control.set_inheritable(False)
        forked = _serve(control)
    if not forked:
        os._exit(0)
    number, connection = forked
    sys.exit(serve(Path(scratch, str(number)), connection, preloaded))


def _serve(control: socket.socket) -> tuple[int, int] | None:
    """Returns in each new worker, with its number and socket, and at last in this process."""
    workers: dict[int, int] = {}
    server = os.getpid()
    wakeup_reader, wakeup_writer = socket.socketpair()
    wakeup_writer.setblocking(False)
    signal.set_wakeup_fd(wakeup_writer.fileno())
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

    def become_worker() -> None:
        workers.clear()  # they are not this process's to kill
        os.setsid()
        processes.die_with_parent(server)
        signal.set_wakeup_fd(-1)
        for handled in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(handled, signal.SIG_DFL)
        wakeup_reader.close()
        wakeup_writer.close()

    try:
        control.sendall(READY)
        while True:
            if wakeup_reader in select.select([control, wakeup_reader], [], [])[0]:
                if signal.SIGTERM in wakeup_reader.recv(4096):
                    return None
                _report_deaths(control, workers)
                continue
            request, sockets, _, _ = socket.recv_fds(control, NUMBER_BYTES, 1)
            if not request:
                return None
            worker = int.from_bytes(request)
            if sockets:
                workers[worker] = os.fork()
                if not workers[worker]:
                    become_worker()
                    return worker, sockets[0]
                os.close(sockets[0])
            elif worker in workers:
                _kill(workers[worker])
    except ConnectionError:
        return None
    finally:
        signal.set_wakeup_fd(-1)  # its socket closes on return, and the workers' deaths come later
        for pid in workers.values():
            _kill(pid)


def _report_deaths(control: socket.socket, workers: dict[int, int]) -> None:
    for number, pid in list(workers.items()):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            del workers[number]
            processes.kill_group(pid)  # whatever its tests started
            control.sendall(b"%d %d\n" % (number, os.waitstatus_to_exitcode(status)))


def _kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)  # it may not lead a group yet
    processes.kill_group(pid)


if __name__ == "__main__":
    main()

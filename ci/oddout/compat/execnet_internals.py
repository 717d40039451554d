"""execnet over a socket to a forked process, where its public API would start a new Python."""

import os
import struct
from typing import IO, Any

import execnet
from execnet import gateway_base

from oddout.compat.checks import require

# execnet carries only built-in types, and no integer below -2**31:
# https://github.com/pytest-dev/pytest-xdist/issues/1157
UNSENDABLE = (execnet.DumpError, struct.error)


def check() -> None:
    names = (
        *("Popen2IO", "get_execmodel", "serve", "Channel._getremoteerror", "opcode.PY3STRING"),
        *("_Serializer._write_unicode_string", "_Serializer._write_byte_sequence"),
        *("Unserializer._read_byte_string", "Unserializer.num2func"),
    )
    require("execnet", *(f"execnet.gateway_base:{name}" for name in names))


def connect(writer: IO[bytes], reader: IO[bytes], name: str) -> execnet.Gateway:
    """The controller's end. The caller closes the files, once the gateway has stopped reading."""
    stream = _stream(writer, reader, "thread")
    stream.close_read = stream.close_write = lambda: None
    spec = execnet.XSpec(f"popen//id={name}//execmodel=main_thread_only")
    return execnet.Gateway(io=stream, spec=spec)


def serve(descriptor: int) -> None:
    """The worker's end. It runs what the controller sends, until that closes the socket."""
    reader, writer = os.fdopen(descriptor, "rb"), os.fdopen(descriptor, "wb", closefd=False)
    gateway_base.serve(io=_stream(writer, reader, "main_thread_only"), id="worker")


def remote_traceback(channel: Any) -> str:
    """Of the exception that ended the worker, if one did."""
    return str(getattr(channel._getremoteerror(), "formatted", ""))


def sendable(value: Any) -> Any:
    """The value, with text in place of each part that execnet cannot carry."""
    if type(value) is dict:
        return {sendable(key): sendable(member) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(sendable, value))
    if type(value) in (float, bool, bytes, type(None)) or (type(value) is int and value > -(2**31)):
        return value
    return str.__str__(str(value))  # an exact str, even if __str__ returns a subclass


def _allow_surrogates() -> None:
    """Make execnet carry every string. A path that the locale cannot decode has surrogates."""

    def write_string(serializer: Any, text: str) -> None:
        serializer._write_byte_sequence(text.encode(errors="surrogatepass"))

    def load_string(unserializer: Any) -> None:
        unserializer.stack.append(unserializer._read_byte_string().decode(errors="surrogatepass"))

    gateway_base._Serializer._write_unicode_string = write_string  # type: ignore[assignment]
    gateway_base.Unserializer.num2func[gateway_base.opcode.PY3STRING] = load_string


def _stream(writer: IO[bytes], reader: IO[bytes], threads: str) -> Any:
    _allow_surrogates()
    model = gateway_base.get_execmodel(threads)
    return gateway_base.Popen2IO(outfile=writer, infile=reader, execmodel=model)

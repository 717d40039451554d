"""A private package mirror and a proxy on the loopback address, as a lab has them."""

import base64
import contextlib
import http.server
import io
import select
import socket
import ssl
import subprocess
import threading
import zipfile


def wheel(name, version, source, requires=()):
    """A wheel's file name and content."""
    folder = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(
            f"{folder}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        )
        archive.writestr(
            f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{folder}/RECORD", "")
    return f"{name}-{version}-py3-none-any.whl", content.getvalue()


def relay(one, other):
    with contextlib.suppress(OSError):
        while True:
            for source in select.select([one, other], [], [])[0]:
                if not (data := source.recv(1 << 16)):
                    return
                (other if source is one else one).sendall(data)


class Quiet(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serving(handler, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def private_mirror(folder, login, file_name, content):
    """Yields the address of a proxy, the only way to reach `https://mirror.test/`.

    The mirror's certificate comes from the authority in `folder/authority.pem`.
    """
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
    for command in (
        f"{new} -subj /CN=lab -keyout ca.key -out authority.pem -addext keyUsage=keyCertSign",
        f"{new} -subj /CN=mirror.test -keyout key.pem -out cert.pem -CA authority.pem -CAkey "
        "ca.key -addext subjectAltName=DNS:mirror.test -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    project = file_name.partition("-")[0]
    pages = {
        f"/{project}/": f'<a href="/{file_name}">{file_name}</a>'.encode(),
        f"/{file_name}": content,
    }

    class Mirror(Quiet):
        def do_GET(self):
            if (
                self.headers["Authorization"]
                != f"Basic {base64.b64encode(login.encode()).decode()}"
            ):
                return self.answer(401)
            return self.answer(200, pages[self.path]) if self.path in pages else self.answer(404)

        do_HEAD = do_GET

    class Proxy(Quiet):
        def do_CONNECT(self):
            host, _, port = self.path.partition(":")
            target = ("127.0.0.1", mirror_port) if host == "mirror.test" else (host, int(port))
            with socket.create_connection(target) as upstream:
                self.send_response(200)
                self.end_headers()
                relay(self.connection, upstream)

    with serving(Mirror, tls) as mirror_port, serving(Proxy) as proxy_port:
        yield f"127.0.0.1:{proxy_port}"

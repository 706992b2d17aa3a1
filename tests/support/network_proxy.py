"""A company's proxy, which speaks HTTP or SOCKS 5 and leads to one server on loopback."""

import select
import socket
import socketserver
import threading
from base64 import b64encode
from contextlib import suppress
from urllib.parse import urlsplit

USER, PASSWORD = "ada", "proxy-pw-planted"


class NetworkProxy(socketserver.ThreadingTCPServer):
    """Any name leads to `server_url`'s port, and no other port is served. It asks for a login."""

    daemon_threads = True

    def __init__(self, server_url, scheme="http"):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target_port = urlsplit(server_url).port
        self.url = f"{scheme}://{USER}:{PASSWORD}@127.0.0.1:{self.server_address[1]}"
        self.hosts = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.StreamRequestHandler):
    rbufsize = 0
    timeout = 30

    def handle(self):
        with suppress(OSError):
            is_socks = self.request.recv(1, socket.MSG_PEEK) == b"\x05"
            if is_socks == self.server.url.startswith("socks"):
                self._socks() if is_socks else self._http()

    def _socks(self):
        read, send = self.rfile.read, self.request.sendall

        def counted():
            return read(read(1)[0])

        read(1), counted()
        send(b"\x05\x02")
        read(1)
        if (counted().decode(), counted().decode()) != (USER, PASSWORD):
            return send(b"\x01\x01")
        send(b"\x01\x00")
        host = counted().decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        return self._relay(host, int.from_bytes(read(2)), reply=b"\x05\x00\x00\x01" + bytes(6))

    def _http(self):
        lines = []
        while (line := self.rfile.readline()).strip():
            lines.append(line)
        head = b"".join(lines) + b"\r\n"
        if b64encode(f"{USER}:{PASSWORD}".encode()) not in head:
            return self.request.sendall(
                b"HTTP/1.1 407 Log in\r\nProxy-Authenticate: Basic\r\n"
                b"Connection: close\r\nContent-Length: 0\r\n\r\n"
            )
        method, address, _ = lines[0].decode().split()
        target = urlsplit(address if "://" in address else f"//{address}")
        if method == "CONNECT":
            return self._relay(target.hostname, target.port, reply=b"HTTP/1.1 200 OK\r\n\r\n")
        return self._relay(target.hostname, target.port, request=head)

    def _relay(self, host, port, *, reply=b"", request=b""):
        if port != self.server.target_port:
            return
        self.server.hosts.append(host)
        with socket.create_connection(("127.0.0.1", port)) as target:
            self.request.sendall(reply)
            target.sendall(request)
            other_end = {self.request: target, target: self.request}
            while ready := select.select(other_end, [], [], self.timeout)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other_end[ready[0]].sendall(data)

"""A web server of the test's own, on loopback."""

import http.server
import ssl
import subprocess
import threading
from functools import partial


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.visits.append(self)
        if self.path not in self.server.pages:
            return super().do_GET()
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(body)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.pages[self.path] = (200, {}, b"got %d bytes" % len(body))
        self.do_GET()

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass


class Site(http.server.ThreadingHTTPServer):
    """It serves `pages`, by path, as (status, headers, body), and else the files of a folder."""

    def __init__(self, folder, address="127.0.0.2", certificate=None):
        folder.mkdir(exist_ok=True)
        super().__init__((address, 0), partial(_Handler, directory=folder))
        self.folder, self.pages, self.visits = folder, {}, []
        self.host = f"{address}:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*_self_signed(certificate, folder.parent / "key", address))
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _self_signed(certificate, key, address):
    request = (
        "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    )
    files = ["-out", certificate, "-keyout", key, "-addext", f"subjectAltName=IP:{address}"]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    return certificate, key

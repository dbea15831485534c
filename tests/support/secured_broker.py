"""A real broker with TLS, SASL and its authorizer on, and stand-ins for services near it."""

import base64
import json
import socket
import struct
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qs, unquote_plus

import trustme
from cryptography.hazmat.primitives import serialization

from tests.support.broker import Broker, free_port
from tests.support.deployment import Deployment

PASSWORD = "hush-7f3a9c"
SESSION_SECONDS = 1.5
"""Of a SASL session on the listener BRIEF."""

_PROTOCOLS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "SASL": "SASL_SSL",
    "BRIEF": "SASL_PLAINTEXT",
    "HUBS": "PLAINTEXT",
}
_MODULES = "org.apache.kafka.common.security"
_USERS = " ".join(f'user_{name}="{PASSWORD}"' for name in ("root", "app", "sender"))
_PLAIN = f"{_MODULES}.plain.PlainLoginModule required {_USERS};"
_SCRAM = f"{_MODULES}.scram.ScramLoginModule required;"
_BEARER = (
    f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=root;"
)


class SecuredBroker(Broker):
    """`root` may do anything, and so may clients with no name. `app` and `sender` need ACLs."""

    def __init__(self, folder):
        super().__init__(folder)
        self.hubs = WithoutTransactions()
        ports = set()
        while len(ports) < len(_PROTOCOLS):
            ports |= {free_port()} - {self.port, self.port + 1}
        self.ports = dict(zip(_PROTOCOLS, ports, strict=True))
        self.hubs.broker_port = self.ports["HUBS"]
        self.authority = trustme.CA()
        self.ca_file = str(folder / "ca.pem")
        self.authority.cert_pem.write_to_path(self.ca_file)

    def at(self, listener):
        return f"127.0.0.1:{self.ports[listener]}"

    def start(self):
        listeners = {"PLAINTEXT": self.port, **self.ports}
        advertised = listeners | {"HUBS": self.hubs.server_address[1]}
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **_PROTOCOLS}
        settings = {
            "listeners": _addresses(listeners | {"CONTROLLER": self.port + 1}),
            "advertised.listeners": _addresses(advertised),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "num.network.threads": 1,
            "transaction.max.timeout.ms": 60_000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:root",
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": write_identity(self.authority, self.folder / "broker.pem"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": (
                "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"
            ),
            "listener.name.sasl.plain.sasl.jaas.config": _PLAIN,
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": _SCRAM,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": _SCRAM,
            "listener.name.sasl.oauthbearer.sasl.jaas.config": _BEARER,
            "listener.name.brief.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.brief.plain.sasl.jaas.config": _PLAIN,
            "listener.name.brief.plain.connections.max.reauth.ms": int(SESSION_SECONDS * 1000),
        }
        file = self.folder / "secured.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        users = [f"--scram=SCRAM-SHA-{n}=[name=root,password={PASSWORD}]" for n in (256, 512)]
        super().start(f"--properties={file}", *users)
        serve(self.hubs)

    def stop(self):
        self.hubs.shutdown()
        self.hubs.server_close()
        super().stop()


class SecuredDeployment(Deployment):
    """The test itself reads and writes on the open listener."""

    def connect(self, brokers, *sources, tls=None, sasl=None, **kafka):
        self.configure(*sources, brokers=brokers, **kafka)
        with self.config.open("a") as file:
            for name, table in {"tls": tls, "sasl": sasl}.items():
                if table is not None:
                    file.write(f"[kafka.{name}]\n")
                    file.writelines(f"{key} = {_toml(value)}\n" for key, value in table.items())


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def _addresses(ports):
    return ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())


def write_identity(authority, path, password=None):
    """A key and its certificate in one file. Java reads a key only as PKCS #8."""
    issued = authority.issue_cert("127.0.0.1", common_name="root")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password.encode())
        if password
        else serialization.NoEncryption(),
    )
    path.write_bytes(key + issued.cert_chain_pems[0].bytes())
    return str(path)


def login(username="root", password=PASSWORD, mechanism="PLAIN"):
    return {"mechanism": mechanism, "username": username, "password": password}


def token(seconds=3600):
    """An unsigned JWT, which is what Kafka's built-in validator takes."""
    now = int(time.time())
    parts = [{"alg": "none"}, {"sub": "root", "iat": now - 7200, "exp": now + seconds}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts]
    return "".join(f"{part.rstrip('=')}." for part in encoded)


def token_and_expiry():
    """The shape of what the MSK IAM signer returns."""
    return token(), 0


async def awaited_token():
    return token()


def expired_token():
    return token(-3600)


def no_token():
    raise PermissionError(f"{PASSWORD} was not accepted")


def serve(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()


class TokenEndpoint(ThreadingHTTPServer):
    """A stand-in for an OIDC provider."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Grant)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.secret = f"{PASSWORD}+/%"
        self.expires_in = 3600
        self.forms = []


class _Grant(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.forms.append(form)
        basic = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        known = [unquote_plus(part) for part in basic.split(":")] == ["lineage", self.server.secret]
        granted = {"access_token": token(), "expires_in": self.server.expires_in}
        self.send_response(200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps(granted if known else {"error": basic}).encode())

    def log_message(self, *_):
        pass


_METADATA, _FIND_COORDINATOR, _API_VERSIONS, _INIT_PRODUCER_ID = 3, 10, 18, 22
_TRANSACTION_REQUESTS = range(24, 29)
_CLUSTER_AUTHORIZATION_FAILED, _INVALID_REQUEST = 31, 42


class WithoutTransactions(ThreadingTCPServer):
    """A stand-in for Event Hubs Standard: a relay to the real broker that rewrites two answers."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.broker_port = None
        self.refuses_coordinator = False
        """If not, it leaves the requests of transactions out of those that it offers."""
        self.denies_idempotence = False
        """Instead it has transactions, and acts as Kafka 2.7 does without IdempotentWrite."""

    def rewrite(self, request, reply):
        (kind,), correlation = struct.unpack_from(">h", request), reply[:4]
        if self.denies_idempotence:
            if kind == _INIT_PRODUCER_ID and request[-6:-4] == b"\xff\xff":  # no transactional id
                return correlation + struct.pack(">ihqh", 0, _CLUSTER_AUTHORIZATION_FAILED, -1, -1)
            return reply
        if kind == _FIND_COORDINATOR and request[-1] == 1 and self.refuses_coordinator:
            words = b"type code 1 is not supported"
            refusal = struct.pack(">ihh", 0, _INVALID_REQUEST, len(words)) + words
            return correlation + refusal + struct.pack(">ihi", -1, 0, -1)
        if kind == _API_VERSIONS:
            (count,) = struct.unpack_from(">i", reply, 6)
            offered = [
                struct.pack(">hhh", key, oldest, 5 if key == _METADATA else newest)
                for key, oldest, newest in struct.iter_unpack(">hhh", reply[10 : 10 + 6 * count])
                if self.refuses_coordinator or key not in _TRANSACTION_REQUESTS
            ]
            rest = reply[10 + 6 * count :]
            return reply[:6] + struct.pack(">i", len(offered)) + b"".join(offered) + rest
        return reply


class _Relay(StreamRequestHandler):
    def handle(self):
        broker = socket.create_connection(("127.0.0.1", self.server.broker_port))
        with suppress(OSError), broker, broker.makefile("rb") as replies:
            while request := _read_frame(self.rfile):
                broker.sendall(_frame(request))
                self.wfile.write(_frame(self.server.rewrite(request, _read_frame(replies))))


def _read_frame(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def _frame(body):
    return len(body).to_bytes(4) + body

"""Builds from and to real FTP and SFTP servers, on loopback. Each must have the local build's bytes."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from integration.servers import Process, free_ports, until
from project import COMMAND, PIXELS, SMALL, STANDARDIZE, series

import zeromean
from zeromean.system import storage

FTP = """
import os, sys
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

class Handler(FTPHandler):
    authorizer, auth_failed_timeout = DummyAuthorizer(), 0

    def pre_process_command(self, line, command, argument):
        if os.path.exists(f"fail-{command}"):
            os.unlink(f"fail-{command}")
            return self.respond("450 Busy.")
        super().pre_process_command(line, command, argument)

Handler.authorizer.add_user("me", "p@ss", ".", "elradfmw")
FTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
SFTP = """
import asyncio, os, sys, asyncssh

class Server(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, user, password):
        return (user, password) == ("me", "p@ss")

async def serve():
    files = lambda channel: asyncssh.SFTPServer(channel, chroot=os.getcwdb())
    key = asyncssh.generate_private_key("ssh-ed25519")
    port = int(sys.argv[1])
    await asyncssh.listen("127.0.0.1", port, server_factory=Server, server_host_keys=[key], sftp_factory=files)
    await asyncio.Event().wait()

asyncio.run(serve())
"""


class Server:
    def __init__(self, scheme, folder):
        self.folder, [self.port] = folder, free_ports(1)
        self.code, self.url = {"ftp": FTP, "sftp": SFTP}[scheme], f"{scheme}://me:p%40ss@127.0.0.1:{self.port}"

    def start(self):
        self.process = Process([sys.executable, "-c", self.code, self.port], self.folder)


@pytest.fixture(params=["ftp", "sftp"])
def server(request, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))  # no key of the user's is offered
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    server = Server(request.param, project.root)
    server.start()
    try:
        until(lambda: socket.create_connection(("127.0.0.1", server.port)).close() is None, "the server", 30)
        yield server
    finally:
        server.process.end()


@pytest.mark.parametrize("source", ["in", "in.zip", "in é.csv"])
def test_from_and_to_a_server(project, server, source):
    project.add_photos(12)
    shutil.make_archive(project.root / "in", "zip", project.root / "in")
    project.add("in é.csv", series(range(200_000)))
    stages = STANDARDIZE if source.endswith("csv") else [*SMALL, *PIXELS]
    local = project.build(source, *stages).digests()
    project.out = project.root / "builds/remote"
    for own_stages in (stages[:2], stages):
        project.declare(f"{server.url}/{source}", *own_stages, path=f"{server.url}/builds/remote", top={"cache": False})
        subprocess.run([COMMAND, "build", "-q"], cwd=project.root, check=True, timeout=100)
    assert project.digests() == local
    assert set(os.listdir(project.root / "builds")) <= {"remote", ".remote.zeromean.lock"}
    assert len(zeromean.Dataset(f"{server.url}/builds/remote")[:3]) > 0


def test_a_failure_that_passes_loses_no_file(project, server):
    project.add("in/a/1.csv", "x\n1\n")
    store = storage.at(server.url)
    for command in ("MLSD", "RETR", "SIZE"):
        project.add(f"fail-{command}", "")
    assert store.walk(f"{server.url}/in") == ["a/1.csv"]
    server.process.end()
    server.start()
    assert storage.read(f"{server.url}/in/a/1.csv") == b"x\n1\n"
    assert store.kind(f"{server.url}/in/none") is None


def test_a_wrong_password_is_said_and_not_shown(project, server):
    message = project.declare(server.url.replace("p%40ss", "wrong-word") + "/in").error()
    assert "the server refuses access" in message and "wrong-word" not in message

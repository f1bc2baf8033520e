"""Stalled clients of `serve` give way to working ones."""

import select
import socket
from contextlib import ExitStack, closing

from support import MIB, PATIENCE, random_bytes, wait_until
from test_serve import begin_post, end_post


def is_dropped(connection: socket.socket) -> bool:
    return bool(select.select([connection], [], [], 0)[0])


def test_silent_connections_give_way_before_an_upload(eb, serve):
    server = serve(eb, "--max-connections=8", "--idle-timeout=1h")
    upload = begin_post(server, "/default/file", 2)
    with ExitStack() as stack:
        address = ("127.0.0.1", server.port)
        silent = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(12)]
        assert server("GET", "/healthz").status == 200
        assert sum(map(is_dropped, silent)) == 6
        assert end_post(upload, b"ok") == 200


def test_a_stalled_upload_gives_way_last(eb, serve):
    server = serve(eb, "--max-connections=1", "--idle-timeout=1h")
    with closing(begin_post(server, "/default/file", 2)) as stalled:
        assert server("GET", "/healthz").status == 200
        assert is_dropped(stalled.sock)


def test_stalled_uploads_keep_no_turn(eb, serve):
    server = serve(eb)
    content = random_bytes(MIB)

    def received():
        lines = server("GET", "/metrics").body.decode().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("etcdblob_http_received"))

    stalled = [begin_post(server, f"/default/stalled-{n}", MIB) for n in range(6)]
    for each in stalled:
        each.send(content[:-1])
    wait_until(lambda: received() == 6 * (MIB - 1), "the stalled uploads to have their turns")
    working = begin_post(server, "/default/working", MIB)
    working.sock.settimeout(14)  # just under the wait for a turn that never comes
    assert end_post(working, content) == 200
    assert [end_post(each, content[-1:]) for each in stalled] == [200] * 6

"""A TCP proxy on loopback whose connections can go silent, as when a firewall forgets them."""

import asyncio


class Proxy:
    """Passes the connections to one port on to another."""

    def __init__(self, port, target_port):
        self._port = port
        self._target_port = target_port
        self._ends = set()
        self._connecting = set()
        self._server = None

    async def start(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _End(self._ends, on_connection=self._accept), "127.0.0.1", self._port
        )

    def silence(self):
        """Today's connections stay open and pass nothing, not even a close. Return their count."""
        ends = [end for end in self._ends if end.other]
        for end in ends:
            end.other = None
        return len(ends) // 2

    def close(self):
        if self._server:
            self._server.close()
        for task in self._connecting:
            task.cancel()
        for end in list(self._ends):
            end.transport.abort()

    def _accept(self, client):
        client.transport.pause_reading()
        task = asyncio.create_task(self._connect(client))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)

    async def _connect(self, client):
        try:
            _, server = await asyncio.get_running_loop().create_connection(
                lambda: _End(self._ends), "127.0.0.1", self._target_port
            )
        except OSError:
            client.transport.abort()
            return
        client.other, server.other = server, client
        if server.transport.is_closing():
            client.transport.abort()
        else:
            client.transport.resume_reading()


class _End(asyncio.Protocol):
    """One of the two sockets of a proxied connection."""

    def __init__(self, open_ends, on_connection=None):
        self._open_ends = open_ends
        self._on_connection = on_connection
        self.other = None

    def connection_made(self, transport):
        self.transport = transport
        self._open_ends.add(self)
        if self._on_connection:
            self._on_connection(self)

    def data_received(self, data):
        if self.other and not self.other.transport.is_closing():
            self.other.transport.write(data)

    def connection_lost(self, error):
        self._open_ends.discard(self)
        if self.other:
            self.other.transport.close()

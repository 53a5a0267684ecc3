"""A relay to a device's Unix socket. It adds delay, caps the rate, counts bytes, and can be pulled or frozen."""

import asyncio
import socket
import threading
from contextlib import closing, suppress

_BUFFER = 1 << 20


class Cable:
    def __init__(self, device_socket, latency_ms, mbps, listen_at=None, overhear=None):
        """It listens on a loopback port, or on a Unix socket. `overhear` is given what goes to the device."""
        self.to_device = self.to_host = 0
        self._device_socket, self._delay, self._rate = device_socket, latency_ms / 2000, mbps * 1e6
        self._pull_at = self.corrupt_at = float("inf")
        self._ends, self._overhear, self._frozen = [], overhear, False
        self._loop, self._closed = asyncio.new_event_loop(), asyncio.Event()
        if listen_at:
            listener = socket.create_server(str(listen_at), family=socket.AF_UNIX)
        else:
            listener = socket.create_server(("127.0.0.1", 0))
            self.serial = f"127.0.0.1:{listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()

    def pull(self, after_bytes=0):
        self._pull_at = self.to_device + self.to_host + after_bytes
        self._loop.call_soon_threadsafe(self._cut_if_pulled)

    def freeze(self):
        """Carry nothing more, and tell neither end, until `plug`."""
        self._frozen = True

    def plug(self):
        """Returns whether it was out."""
        was_out, self._pull_at = self._pulled, float("inf")
        self._frozen = False
        return was_out

    def close(self):
        self.pull()
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    @property
    def _pulled(self):
        return self.to_device + self.to_host >= self._pull_at

    def _cut_if_pulled(self):
        while self._pulled and self._ends:
            self._ends.pop().transport.abort()

    def _run(self, listener):
        async def serve():
            with closing(await asyncio.start_server(self._join, sock=listener, limit=_BUFFER)):
                await self._closed.wait()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _join(self, host_in, host_out):
        with suppress(OSError, asyncio.CancelledError), closing(host_out):
            device_in, device_out = await asyncio.open_unix_connection(self._device_socket, limit=_BUFFER)
            if (host := host_out.get_extra_info("socket")).family != socket.AF_UNIX:
                host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._ends += [host_out, device_out]
            self._cut_if_pulled()
            await asyncio.gather(
                self._pump(host_in, device_out, "to_device"), self._pump(device_in, host_out, "to_host")
            )

    async def _pump(self, source, sink, counter):
        with closing(sink):
            with suppress(OSError):
                while data := await source.read(_BUFFER):
                    await self._thawed()
                    if counter == "to_device" and 0 <= (at := self.corrupt_at - self.to_device) < len(data):
                        data = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
                    setattr(self, counter, getattr(self, counter) + len(data))
                    self._cut_if_pulled()
                    if self._overhear and counter == "to_device":
                        self._overhear(data)
                    if wait := self._delay + (len(data) / self._rate if self._rate else 0):
                        await asyncio.sleep(wait)
                    sink.write(data)
                    await sink.drain()
            await self._thawed()

    async def _thawed(self):
        while self._frozen and not self._pulled:
            await asyncio.sleep(0.02)

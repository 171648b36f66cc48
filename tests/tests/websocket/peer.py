"""With a URL, checks the echo server there. Without one, is an echo server."""

import asyncio
import random
import sys

from websockets.legacy.client import connect
from websockets.legacy.protocol import WebSocketCommonProtocol
from websockets.legacy.server import WebSocketServerProtocol, serve
from websockets.typing import Data, Subprotocol


def report(socket: WebSocketCommonProtocol) -> None:
    extensions = [extension.name for extension in socket.extensions]
    print("finished:", socket.subprotocol, extensions, socket.close_code, flush=True)


async def check(url: str) -> None:
    socket = await connect(url, subprotocols=[Subprotocol("echo")])
    messages: list[Data] = ["", "grüße " * 20_000, random.Random(1).randbytes(300_000)]
    for message in messages * 2:
        await socket.send(message)
        assert await socket.recv() == message
    await socket.send(["in ", "three ", "fragments"])
    assert await socket.recv() == "in three fragments"
    await (await socket.ping(b"there?"))
    await socket.close(4000)
    report(socket)


async def echo(socket: WebSocketServerProtocol) -> None:
    try:
        async for message in socket:
            await socket.send(message)
    finally:
        report(socket)


async def listen() -> None:
    server = await serve(echo, "127.0.0.1", 0)
    for listener in server.sockets:
        print("listening on %s:%d" % listener.getsockname(), flush=True)
    await server.serve_forever()


asyncio.run(check(sys.argv[1]) if len(sys.argv) > 1 else listen())

"""python slow_http.py FOLDER: simulates an object store on loopback, and prints its address."""

import asyncio
import sys

from aiohttp import web

FIRST_BYTE_SECONDS, BYTES_PER_SECOND = 0.03, 100e6


async def delay(request, response):
    await asyncio.sleep(FIRST_BYTE_SECONDS + (response.content_length or 0) / BYTES_PER_SECOND)


async def main(folder):
    application = web.Application()
    application.on_response_prepare.append(delay)
    application.router.add_static("/", folder)
    await (runner := web.AppRunner(application)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main(sys.argv[1]))

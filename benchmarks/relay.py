"""What the relay and the Python hook add to a call, and to a stream's first byte.

    python -m benchmarks.relay

The model, the suite and the relay are three processes on loopback. The suite uses aiohttp and sends 6 kB requests. The
model answers at once, or streams 100 events, 20 ms apart. Each load is run unwatched and watched in turn, five times,
and the figures are the differences between the two sides' medians and between their 95th percentiles.

- "alone": one call at a time.
- "64 streams": 64 streams stay open, each followed by the next, while one more caller makes calls.
- "64 at one instant": 64 streams begin together, so each waits for those before it to be read.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
from aiohttp import web

STREAMS, EVENTS, SECONDS_BETWEEN_EVENTS, ROUNDS = 64, 100, 0.02, 5
MESSAGES = [{"role": "system", "content": "Answer in one sentence. " * 250}, {"role": "user", "content": "Hi"}]


def event(finish):
    return f"data: {json.dumps({'choices': [{'delta': {'content': 'word '}, 'finish_reason': finish}]})}\n\n".encode()


async def serve():
    piece, last = event(None), event("stop")

    async def answer(request):
        if not (await request.json())["stream"]:
            return web.json_response({"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]})
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(EVENTS - 1):
            await response.write(piece)
            await asyncio.sleep(SECONDS_BETWEEN_EVENTS)
        await response.write(last)
        return response

    server = await asyncio.get_running_loop().create_server(web.Server(answer, access_log=None), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


async def suite(url):
    times = defaultdict(list)

    async def ask(label, stream):
        started = time.perf_counter()
        async with session.post(url, json={"model": "m", "messages": MESSAGES, "stream": stream}) as response:
            await (response.content.readany() if stream else response.read())
            times[label].append((time.perf_counter() - started) * 1000)
            await response.content.read()

    async def keep_streaming(number):
        await asyncio.sleep(number * EVENTS * SECONDS_BETWEEN_EVENTS / STREAMS)
        await ask(None, True)
        await ask("64 streams: first byte", True)
        await ask(None, True)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        for _ in range(100):
            await ask("alone: call", False)
        streams = asyncio.gather(*map(keep_streaming, range(STREAMS)))
        await asyncio.sleep(EVENTS * SECONDS_BETWEEN_EVENTS)
        for _ in range(100):
            await ask("64 streams: call", False)
            await asyncio.sleep(SECONDS_BETWEEN_EVENTS)
        await streams
        await asyncio.gather(*(ask("64 at one instant: first byte", True) for _ in range(STREAMS)))
    del times[None]
    print(json.dumps(times))


def main():
    from causeval.relay.watch import Watch

    command = [sys.executable, "-m", "benchmarks.relay"]
    direct, watched = defaultdict(list), defaultdict(list)

    def run_suite(into, added):
        printed = subprocess.check_output([*command, url], env=os.environ | added)
        for label, times in json.loads(printed).items():
            into[label] += times

    with subprocess.Popen([*command, "serve"], stdout=subprocess.PIPE, text=True) as model:
        try:
            url = f"http://127.0.0.1:{int(model.stdout.readline())}/v1/chat/completions"
            for _ in range(ROUNDS):
                run_suite(direct, {})
                with tempfile.TemporaryDirectory() as scratch, Watch(Path(scratch)) as watch:
                    run_suite(watched, watch.environment())
                assert [call.fault for call in watch.calls] == [None] * (200 + 4 * STREAMS)
        finally:
            model.kill()
    for label, times in direct.items():
        before, after = (statistics.quantiles(seconds, n=20) for seconds in (times, watched[label]))
        added = f"adds {after[9] - before[9]:.1f} ms, and {after[18] - before[18]:.1f} ms at the 95th percentile"
        print(f"{label}: {before[9]:.1f} ms unwatched; the relay {added}")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve"]:
            asyncio.run(serve())
        case [address]:
            asyncio.run(suite(address))
        case _:
            main()

"""Clocks, threads and event loops inside a handler."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import boto3
import pytest


@pytest.fixture
def run(sqs):
    def run(work, timeout_s=30):
        runtime, source = sqs(
            lambda event, context: work(), fn={"Timeout": timeout_s}, max_receives=1
        )
        source.send("go")
        runtime.run_until_idle()
        [call] = runtime.invocations
        return call

    return run


def test_every_clock_follows_the_virtual_one_and_only_during_the_run(run):
    def work():
        began = time.time(), time.monotonic()
        time.sleep(20)
        return [time.time() - began[0], time.monotonic() - began[1], datetime.now().isoformat()]

    real = time.time()
    assert run(work).response == [20, 20, "2026-01-01T00:00:20"]
    assert 0 <= time.time() - real < 20


def test_a_thread_pool_overlaps_its_sleeps_and_may_call_aws(run):
    def task(number):
        time.sleep(1)
        print(number)
        return len(boto3.client("sqs").list_queues()["QueueUrls"])

    def work():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(task, range(10)))

    call = run(work)
    assert (call.response, call.ended_s) == ([2] * 10, 3)
    assert sorted(call.logs.split()) == list("0123456789")


def test_asyncio(run):
    async def main():
        await asyncio.gather(asyncio.sleep(2), asyncio.sleep(5), asyncio.to_thread(time.sleep, 3))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), 0.1)

    call = run(lambda: asyncio.run(main()))
    assert (call.error, call.ended_s) == (None, 5.1)


def test_a_heartbeat_beats_while_the_handler_sleeps(run):
    def work():
        beats, stop = [], threading.Event()

        def beat():
            while not stop.wait(10):
                beats.append(time.time() % 100)

        (thread := threading.Thread(target=beat)).start()
        time.sleep(25)
        stop.set()
        thread.join()
        with pytest.raises(queue.Empty):
            queue.Queue().get(timeout=2)
        return beats

    call = run(work)
    assert (call.response, call.ended_s) == ([10, 20], 27)


def test_a_timeout_ends_the_handlers_threads_too(run):
    threads = []

    def work():
        threads.append(threading.Thread(target=time.sleep, args=[100]))
        threads[0].start()
        threads[0].join()

    assert run(work, timeout_s=5).outcome == "timeout"
    threads[0].join(5)
    assert not threads[0].is_alive()

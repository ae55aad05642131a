"""The same messages through the tools that people use today, and through `esm serve`."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psutil
from moto import mock_aws

from benchmarks import floor, throughput
from benchmarks.timing import best, ratio
from benchmarks.workload import ACCOUNT, BATCH, bodies, chunks, handler, template

COUNT, IDLE_S = 5_000, 10
# ministack waits 50 ms for the logs of a handler that prints nothing.
CODE = "def handler(event, context): print('ok', flush=True)"
HIDDEN = {"VisibilityTimeout": "900"}


def send(sqs, url, chunk):
    entries = [{"Id": str(index), "MessageBody": body} for index, body in enumerate(chunk)]
    sqs.send_message_batch(QueueUrl=url, Entries=entries)


def drain(sqs, url, data):
    """Wall time from the first send until the queue is empty."""
    names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
    start = time.perf_counter()
    for chunk in chunks(data):
        send(sqs, url, chunk)
    while any(
        int(depth)
        for depth in sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)[
            "Attributes"
        ].values()
    ):
        time.sleep(0.02)
    return time.perf_counter() - start


def with_moto(data):
    """A loop written by hand, which polls after every send: moto's best case."""
    with mock_aws():
        sqs = boto3.client("sqs")
        url = sqs.create_queue(QueueName="bench", Attributes=HIDDEN)["QueueUrl"]
        start = time.perf_counter()
        for chunk in chunks(data):
            send(sqs, url, chunk)
            got = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=BATCH)["Messages"]
            parts = [(m["MessageId"], m["ReceiptHandle"], m["Body"], m["MD5OfBody"]) for m in got]
            handler({"Records": [floor.sqs_record(*each, {}, "") for each in parts]}, None)
            entries = [{"Id": each[0], "ReceiptHandle": each[1]} for each in parts]
            sqs.delete_message_batch(QueueUrl=url, Entries=entries)
        return time.perf_counter() - start


@contextmanager
def server(command, variables=lambda port, folder: {}):
    """Yields its process and its URL. `command` may hold `{port}` and `{folder}`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        source = template(
            source={"QueueName": "bench", **HIDDEN}, function={"Code": {"ZipFile": CODE}}
        )
        Path(folder, "t.json").write_text(json.dumps(source))
        child = psutil.Popen(
            [part.format(port=port) for part in command],
            cwd=folder,
            env=os.environ | variables(port, folder),
            stdout=subprocess.DEVNULL,
        )
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert child.poll() is None, f"{command[0]} did not start"
                time.sleep(0.05)
            yield child, f"http://127.0.0.1:{port}"
        finally:
            for each in (*child.children(recursive=True), child):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            child.wait()


def confined(port, folder):
    """By default, ministack binds every interface, opens more ports and looks for Docker."""
    return {
        **dict.fromkeys(("BIND_HOST", "MINISTACK_HOST"), "127.0.0.1"),
        **dict.fromkeys(("IOT_MTLS_ENABLED", "SFTP_ENABLED"), "0"),
        **dict.fromkeys(("STATE_DIR", "TMPDIR"), folder),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
        "GATEWAY_PORT": str(port),
        "LAMBDA_EXECUTOR": "local",
        "LOG_LEVEL": "WARNING",
    }


def with_ministack(data):
    program = shutil.which("ministack") or sys.exit(
        "There is no ministack. `make bench` installs it."
    )
    with server([program], confined) as (_, endpoint):
        sqs, functions = (boto3.client(name, endpoint_url=endpoint) for name in ("sqs", "lambda"))
        with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
            archive.writestr("index.py", CODE)
        functions.create_function(
            FunctionName="bench",
            Runtime="python3.11",
            Handler="index.handler",
            Timeout=30,
            Role=f"arn:aws:iam::{ACCOUNT}:role/bench",
            Code={"ZipFile": code.getvalue()},
        )
        functions.get_waiter("function_active_v2").wait(FunctionName="bench")
        url = sqs.create_queue(QueueName="bench", Attributes=HIDDEN)["QueueUrl"]
        arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"][
            "QueueArn"
        ]
        functions.create_event_source_mapping(
            FunctionName="bench", EventSourceArn=arn, BatchSize=BATCH
        )
        return drain(sqs, url, data)


def with_esm_serve(data):
    """With the share of a core that it then uses while idle."""
    command = [sys.executable, "-m", "esm_constructs", "serve", "t.json", "--port", "{port}"]
    with server(command) as (child, endpoint):
        sqs = boto3.client("sqs", endpoint_url=endpoint)
        spent = drain(sqs, sqs.get_queue_url(QueueName="bench")["QueueUrl"], data)
        family = [child, *child.children()]
        before = sum(sum(each.cpu_times()[:2]) for each in family)
        time.sleep(IDLE_S)
        return spent, (sum(sum(each.cpu_times()[:2]) for each in family) - before) / IDLE_S


def measure():
    data = bodies(COUNT)
    ministack, moto = (min(peer(data) for _ in range(2)) for peer in (with_ministack, with_moto))
    served, idle = min(with_esm_serve(data) for _ in range(2))
    yield f"{COUNT:,} messages from boto3: ministack to esm serve", ratio(ministack, served)
    yield "esm serve while idle, as a share of one core", f"{idle:.1%}"
    many = bodies(throughput.COUNT)
    embedded = best(lambda: throughput.sqs(many), 3, time.perf_counter) / len(many)
    yield "Each message: ministack to the embedded runtime", ratio(ministack / COUNT, embedded)
    yield "Each message: moto to the embedded runtime", ratio(moto / COUNT, embedded)

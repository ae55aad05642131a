import re
import signal
import subprocess
import sys

import boto3
from botocore.config import Config

from tests.harness import sqs_template, write

SLOW = """
    import pathlib, time
    def handler(event, context):
        print("\\x1b[2Jgot", event["Records"][0]["body"])
        pathlib.Path(event["Records"][0]["body"]).touch()
        time.sleep(0.5)
"""


def test_any_sdk_can_send_and_ctrl_c_lets_the_batch_finish(tmp_path):
    write(tmp_path / "t.json", sqs_template({"QueueName": "jobs"}, {"code": SLOW}))
    command = [sys.executable, "-m", "esm_constructs", "serve", "t.json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stdout if "/jobs" in line)
            endpoint = re.match(r"http://127\.0\.0\.1:\d+", url)[0]
            sqs = boto3.client("sqs", "us-east-1", endpoint_url=endpoint, config=Config(proxies={}))
            sqs.send_message(QueueUrl=url, MessageBody=str(started := tmp_path / "started"))
            while not started.exists():
                assert server.poll() is None
        finally:
            server.send_signal(signal.SIGINT)
        rest = server.stdout.read()
    assert server.returncode == 0
    assert re.search(r"Stopping.*1 record, closed by window; success.*\| \\x1b\[2Jgot", rest, re.S)


def test_bad_input_exits_2(command, tmp_path):
    write(tmp_path / "t.json", sqs_template())
    result = command("serve", "t.json", "--endpoint-url", "sqs=http://example.invalid")
    assert (result.status, "--allow-remote" in result.err) == (2, True)

"""Count the clicks on each page. One record that is not a click fails its whole batch."""

import base64
import json
from collections import Counter


def handler(event, context):
    clicks = (json.loads(base64.b64decode(r["kinesis"]["data"])) for r in event["Records"])
    for page, count in Counter(click["page"] for click in clicks).items():
        print(f"{page}: {count}")

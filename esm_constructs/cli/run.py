"""`esm run`: load an app, send it sample records, and let virtual time pass."""

from __future__ import annotations

import json
import warnings
from argparse import Namespace

from esm_constructs.cli import timeline
from esm_constructs.cli.sending import Sender
from esm_constructs.cli.terminal import FAULTS_FOUND, OK, complain
from esm_constructs.errors import InvalidInput, NeverIdle
from esm_constructs.runtime import DeliveryWarning, Runtime


def main(options: Namespace) -> int:
    sender = Sender(options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeliveryWarning)  # They are part of the timeline.
        with Runtime.load(
            options.app,
            durations={name: _seconds(name, text) for name, text in options.duration},
            interpreters=dict(options.interpreter),
            parameters=dict(options.parameter),
            seed=options.seed,
        ) as runtime:
            for reason in runtime._wiring.not_run:
                complain(reason, "warning")
            sender.send(runtime)
            endless = _run(runtime, options.seconds)
            story = timeline.Story.of(runtime, sender.duplicates)
    if options.format == "json":
        print(json.dumps(timeline.as_json(story, endless), indent=2, default=repr))
    else:
        print("\n".join(timeline.as_text(story, logs=options.logs)))
    if endless:
        complain(endless)
    return FAULTS_FOUND if endless else OK


def _run(runtime: Runtime, seconds: float | None) -> str | None:
    """If the run would never end, why not."""
    try:
        if seconds is None:
            runtime.run_until_idle()
        else:
            runtime.run_for(seconds)
    except NeverIdle as error:
        return str(error).replace("run_for(seconds)", "--for SECONDS")
    return None


def _seconds(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidInput(f"--duration {name} is {text!r}. Give a number of seconds.") from None

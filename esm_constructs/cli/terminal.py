"""The command's exit statuses, and its complaints."""

from __future__ import annotations

import sys

from esm_constructs.text import harmless

OK, FAULTS_FOUND, UNUSABLE = 0, 1, 2


def complain(message: str, kind: str = "error") -> None:
    sys.stdout.flush()
    print(f"esm: {kind}: {harmless(message)}", file=sys.stderr)

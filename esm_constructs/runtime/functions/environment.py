"""One execution environment: a thread, a workspace and, after its cold start, a handler."""

from __future__ import annotations

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from esm_constructs.runtime.core.scheduler import EPOCH_MS
from esm_constructs.runtime.functions import ambient
from esm_constructs.runtime.functions.child import Child
from esm_constructs.runtime.functions.code import Handler
from esm_constructs.runtime.functions.context import reserved_variables
from esm_constructs.runtime.functions.crew import Crew
from esm_constructs.runtime.functions.relay import Strand
from esm_constructs.runtime.functions.workspace import Workspace

if TYPE_CHECKING:
    from esm_constructs.runtime.functions.call import Call
    from esm_constructs.runtime.functions.pool import Pool

_NOT_INHERITED = ("AWS_DEFAULT_PROFILE", "AWS_ENDPOINT_URL", "AWS_PROFILE")


class Environment:
    def __init__(self, pool: Pool, version: str) -> None:
        host, code, outer = pool.host, pool.code, pool.host.outer
        day = datetime.fromtimestamp((EPOCH_MS + host.scheduler.now_ms) / 1000, UTC)
        self.version = version
        self.log_stream = f"{day:%Y/%m/%d}/[{version}]{host.ids.next().replace('-', '')}"
        self.handler: Handler | None = pool.replacement
        self.call: Call | None = None
        root = str(code.root) if code else outer.directory
        variables = {
            **{k: v for k, v in outer.variables.items() if not k.startswith(_NOT_INHERITED)},
            "LANG": "en_US.UTF-8",
            "TZ": ":UTC",
            **pool.variables,
            **reserved_variables(pool.model, version, self.log_stream),
            "LAMBDA_RUNTIME_DIR": sys.prefix,
            "LAMBDA_TASK_ROOT": root,
        }
        logs = [ambient.LogHandler(variables), *outer.log_handlers]
        level = ambient.log_level(variables)
        self.workspace = Workspace(variables, outer.path, root, level, logs)
        if code and code.in_process:
            self.workspace.path = code.import_path(outer.path)
            self.workspace.own_names.update(code.module_names)
        self.crew = Crew()
        self.child: Child | None = None
        self.strand = Strand(host.relay, f"{pool.title} {self.log_stream[-32:][:8]}")
        ambient.adopt(self.strand, self)

    def close(self) -> None:
        self.crew.dismiss()
        if self.child:
            self.child.close()

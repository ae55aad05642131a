"""`python -m esm_constructs` is the `esm` command."""

import sys

from esm_constructs.cli import main

sys.exit(main())

"""The event loop that every server process runs."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:  # The default has no `add_reader`.
            runner.run(main)
    else:
        import uvloop

        uvloop.run(main)

"""Ends the work that Zarr goes on with after one of its calls has raised."""

import asyncio
from contextlib import suppress

from zarr.core.sync import sync

_PATIENCE = 5  # seconds; Ctrl-C may have come before Zarr started the thread of its loop


def cancel_all() -> None:
    """Only for the end of a process, since all its threads share Zarr's event loop."""
    with suppress(TimeoutError):
        sync(_cancel_others(), timeout=_PATIENCE)


async def _cancel_others() -> None:
    while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

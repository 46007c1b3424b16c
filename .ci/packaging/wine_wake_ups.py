"""Makes threads take turns at waking an event loop. Python runs this at its start under Wine.

asyncio wakes a loop by sending a byte, and ignores a failure to send it. Under Wine 8, loops miss
wake-ups when several threads send at once, and zarr then waits for ever.
"""

from asyncio.proactor_events import BaseProactorEventLoop
from asyncio.selector_events import BaseSelectorEventLoop
from threading import RLock

turn = RLock()

for kind in BaseProactorEventLoop, BaseSelectorEventLoop:

    def wake(loop, usual=kind._write_to_self):
        with turn:
            usual(loop)

    kind._write_to_self = wake

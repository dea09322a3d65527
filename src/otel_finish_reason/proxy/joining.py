"""How each process under `finish-reason run` adds its calls to the one run.

The OpenTelemetry SDK is imported late, so that the command need not wait for it.
"""

from __future__ import annotations

import os
from collections import deque
from pathlib import Path

import msgspec

from ..calls.call import Call
from ..contract.policy import NO_SLOT
from ..contract.record import encode_lines
from ..recording.guard import OnCut
from ..runtime.faults import logger
from ..sinks.audit_file import AuditFile
from ..sources.replies import handover

_VARIABLE = "FINISH_REASON_RUN"
_STARTUP = Path(__file__).with_name("startup")


class Run(msgspec.Struct):
    id: str
    audit: str
    slots: dict[str, str]
    labels: list[str]
    on_cut: OnCut
    max_cap: int | None
    proxied: dict[str, str]

    def collect(self) -> None:
        """Write this process's records to the run's file, beside any file that the program has of its own."""
        from ..recording.recorder import listeners

        file, latest = AuditFile(self.audit), deque[str](maxlen=64)

        def write(call: Call, _run: object) -> None:
            record = call.main.record()
            if record.span_id not in latest:  # the program may have a processor of its own beside ours
                latest.append(record.span_id)
                # The program's own `slots` may have taken the place of the run's.
                slot = self.slots["*"] if record.model_slot == NO_SLOT else record.model_slot
                file.append(encode_lines((msgspec.structs.replace(record, parent_run_id=self.id, model_slot=slot),)))

        listeners.append(write)

    def variables(self) -> dict[str, str]:
        """Return the variables that make a Python program call `join` as it starts."""
        path = os.pathsep.join(filter(None, (str(_STARTUP), os.environ.get("PYTHONPATH"))))
        return {_VARIABLE: msgspec.json.encode(self).decode(), "PYTHONPATH": path}


def join() -> None:
    """Instrument this program for the run that started it."""
    if _VARIABLE not in os.environ:
        return
    try:
        from ..sources.instrument import instrument_provisionally

        run = msgspec.json.decode(os.environ[_VARIABLE], type=Run)
        run.collect()
        instrument_provisionally(run.on_cut, run.max_cap, {"slots": run.slots, "labels": run.labels})
        handover.proxied.update(run.proxied)
    except Exception as error:
        logger.error("finish-reason sees only the calls of this program that go through its proxy: %s", error)

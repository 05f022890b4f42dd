"""Exit statuses of failures. Status 1 is reserved for a refutation."""

import os
import sys
from contextlib import suppress
lazy import traceback

from closedform.errors import ClosedFormError, ModelError
from closedform.limits import NUMERIC_REMEDY

BAD_INPUT, NO_ANSWER, INTERNAL_ERROR, INTERRUPTED, BROKEN_PIPE = 2, 3, 70, 130, 141
MEMORY_REMEDY = f"Use a smaller model or grid. {NUMERIC_REMEDY}"
_MAX_DETAIL_CHARACTERS = 300


def report_failure(message: object, status: int) -> int:
    """Print `message` on standard error, if that is open, and return `status`."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(message, file=sys.stderr, flush=True)
    return status


def report_exception(error: BaseException) -> int:
    """Print the message for `error`, and return its exit status."""
    match error:
        case KeyboardInterrupt():
            return INTERRUPTED
        case BrokenPipeError():
            return BROKEN_PIPE
        case ClosedFormError():
            return report_failure(error, BAD_INPUT if isinstance(error, ModelError) else NO_ANSWER)
        case MemoryError():
            return report_failure(f"The work ran out of memory. {MEMORY_REMEDY}", NO_ANSWER)
    if os.environ.get("CLOSEDFORM_TRACEBACK"):
        return report_failure("".join(traceback.format_exception(error)).rstrip(), INTERNAL_ERROR)
    detail = " ".join(f"{type(error).__name__}: {error}".split())[:_MAX_DETAIL_CHARACTERS].rstrip(":.")
    message = f"Internal error: {detail}. Set CLOSEDFORM_TRACEBACK=1 to see the traceback."
    return report_failure(message, INTERNAL_ERROR)

"""NVRTC's time trace, which names the headers that it opens and the functions that it reads.

NVRTC has no -M, so only the trace tells. A process that asks for traces again and again crashes
(NVRTC 12.9 and 13.0), so each is made by a process of its own, which runs this file.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def traced(text: str, path: str, options: list[str], activity: str) -> list[str]:
    """What the compiler did `activity` to; nothing if it gave no trace."""
    with tempfile.TemporaryDirectory() as folder:
        request = [text, path, [*options, f"--fdevice-time-trace={Path(folder, 'trace')}"]]
        command = [sys.executable, "-P", __file__]
        try:
            subprocess.run(
                command, input=json.dumps(request).encode(), capture_output=True, check=True
            )
            events = json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"]
        except (OSError, ValueError, subprocess.CalledProcessError):
            return []
    return [event["args"]["detail"] for event in events if event.get("name") == activity]


def _compile(text: str, path: str, options: list[str]) -> int:
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(text.encode(), os.fsencode(path), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    return int(status)


if __name__ == "__main__":
    sys.exit(_compile(*json.load(sys.stdin)))

"""CUDA source text together with everything that decides what it compiles to."""

import re
from dataclasses import dataclass
from pathlib import Path

from labkit.cuda.cache import digest
from labkit.paths import KERNEL_DIR

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    text: str
    filename: str = "kernel.cu"
    defines: tuple[tuple[str, int | str], ...] = ()
    include_dirs: tuple[Path, ...] = (KERNEL_DIR,)

    def headers(self) -> dict[Path, str]:
        """The text of each header reached through `include_dirs`; CUDA's own are left out."""
        found: dict[Path, str] = {}
        pending = [(self.text, self.include_dirs)]
        while pending:
            text, folders = pending.pop()
            for name in _INCLUDE.findall(text):
                for path in ((folder / name).resolve() for folder in folders):
                    if path not in found and path.is_file():
                        found[path] = read_source(path)
                        pending.append((found[path], (path.parent, *self.include_dirs)))
        return found

    def digest(self) -> str:
        """A hash of the text, its headers and its defines, the same on every machine."""
        return digest(self.text, list(self.headers().values()), self.defines)


def read_source(path: Path) -> str:
    # Comments in another encoding must not stop a compile.
    return path.read_text(encoding="utf-8-sig", errors="replace")

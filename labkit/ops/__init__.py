"""Operations that check their input, pick a kernel and launch it."""

from labkit.lazy import on_first_use

__getattr__ = on_first_use(__name__)

"""Reads layouts from pasted text: `find` locates them, `syntax` parses, `evaluate` builds."""

"""Where users' arrays come in and results go out. Start at crossing.py."""

"""From PTX text to a program that is ready to run. Start at parser.py."""

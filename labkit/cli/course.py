"""`labkit`, or `labkit course`: open the user's copy of the course in JupyterLab."""

import argparse
import os
import subprocess
import sys

from labkit.cli import copy
from labkit.cli.folders import require_jupyter_folders
from labkit.paths import NOTEBOOK_DIR


def add_arguments(parser: argparse.ArgumentParser) -> None:
    copy.add_arguments(parser)
    parser.epilog = "Other options go to JupyterLab, such as --no-browser and --port=8890."


def run(args: argparse.Namespace) -> None:
    require_jupyter_folders()
    copy.run(args)
    first_lesson = min(NOTEBOOK_DIR.glob("*.ipynb")).name
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={args.folder}"]
    command.append(f"--LabApp.default_url=/lab/tree/notebooks/{first_lesson}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # as in most GPU containers
    command += args.jupyter_options
    if sys.platform == "win32":
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)  # so that Ctrl-C reaches JupyterLab alone

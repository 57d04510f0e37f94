"""Prints the names of the pinned packages that can no longer be had: look_up.py DEBIAN_SUITE."""

import asyncio
import json
import os
import sys

import from_conda_forge
import from_debian

if __name__ == "__main__":
    try:
        gone = [*asyncio.run(from_conda_forge.gone()), *from_debian.gone(sys.argv[1])]
    except Exception as error:  # rattler raises nothing more specific
        sys.exit(str(error))
    print(f"\ngone: {json.dumps(gone)}", flush=True)
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down

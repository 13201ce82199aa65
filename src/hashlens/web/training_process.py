"""The child process that trains a store's hasher: `python -m hashlens.web.training_process STORE`."""

import os
import sys

from hashlens.collection import Collection

NICENESS = 10


def train_store(store_path: str) -> None:
    """On an error, exit with its message as the last line of stderr."""
    if sys.platform != "win32":
        os.nice(NICENESS)
    try:
        with Collection.open(store_path) as collection:
            collection.refresh()
    except (ValueError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    train_store(sys.argv[1])

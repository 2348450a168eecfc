"""A local worker's program: does each task that comes down the connection that it inherits."""

import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from tilewright.workers.task import perform

if __name__ == "__main__":
    with Connection(int(sys.argv[1])) as connection, suppress(EOFError):
        while True:
            connection.send(perform(connection.recv()))

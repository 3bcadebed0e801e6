"""CPU time from the first record to the last, so that start-up counts for no contender."""

import sys
import time


def arguments():
    """The broker, the topic prefix and the number of records to read."""
    return sys.argv[1], sys.argv[2], int(sys.argv[3])


class Meter:
    def __init__(self, expected):
        self.expected, self.seen, self._start = expected, 0, None

    def count(self, records=1):
        if self._start is None:
            self._start = time.process_time()
        self.seen += records
        if self.seen == self.expected:
            print(f"cpu={time.process_time() - self._start}", flush=True)

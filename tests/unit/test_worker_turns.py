"""The queue on which an idle worker waits for a job."""

import queue
import signal
import threading
import time

import pytest

from tuner.campaigns.queues import turns


def test_the_wait_ends_although_its_timeout_passed_during_a_signal():
    former = signal.signal(signal.SIGUSR1, lambda *_: time.sleep(0.4))
    interruption = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    rescue = threading.Timer(10, turns.put, ("a job, long after the timeout",))
    try:
        interruption.start()
        rescue.start()
        with pytest.raises(queue.Empty):
            turns.get(timeout=0.3)
    finally:
        rescue.cancel()
        interruption.join()
        signal.signal(signal.SIGUSR1, former)

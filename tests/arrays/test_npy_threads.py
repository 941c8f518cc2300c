"""npy files that several threads read at once."""

import gc
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pictures import npy

from zeromean.formats.npy import read_array, read_header


@pytest.fixture
def switching_threads():
    """Collects garbage often and lets another thread run each time, which is when Python 3.11.7 loses its place."""

    def let_others_run(phase, _):
        time.sleep(0)

    thresholds = gc.get_threshold()
    gc.set_threshold(5, 10**6)
    gc.callbacks.append(let_others_run)
    yield
    gc.callbacks.remove(let_others_run)
    gc.set_threshold(*thresholds)


@pytest.mark.parametrize("shape_of", [lambda file: read_header(file)[0], lambda file: read_array(file).shape])
def test_threads_do_not_disturb_each_other(switching_threads, shape_of):
    files = [io.BytesIO(npy(np.ones((rows, 2)))) for rows in range(300)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(shape_of, files)) == [(rows, 2) for rows in range(300)]

"""The wider range of reductions, scans and scatters in Numba, with a share for each thread."""

import numba
import numpy as np
from numba import float32, int64, prange

from benchmarks.contestants.numba_wider import helper, parallel

THREADS = numba.get_num_threads()


@helper
def share(array, thread, threads):
    length = -(-len(array) // threads)
    return array[int64(thread) * length : (int64(thread) + 1) * length]


@parallel
def dot_doubles(x, y):
    total = 0.0
    for i in prange(x.size):
        total += x[i] * y[i]
    return total


@parallel
def largest_short(x):
    most = x[0]
    for i in prange(x.size):
        most = max(most, x[i])
    return most


@parallel
def moments(x):
    total = squares = float32(0)
    for i in prange(x.size):
        total += x[i]
        squares += x[i] * x[i]
    return total, squares


@parallel
def row_sums(x):
    sums = np.empty(len(x), x.dtype)
    for i in prange(len(x)):
        total = float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
        sums[i] = total
    return sums


@helper
def _add_rows(rows):
    sums = np.zeros(rows.shape[1], rows.dtype)
    for i in range(len(rows)):
        for j in range(sums.size):
            sums[j] += rows[i, j]
    return sums


@parallel
def _column_shares(x, threads):
    sums = np.empty((threads, x.shape[1]), x.dtype)
    for thread in prange(threads):
        sums[thread] = _add_rows(share(x, thread, threads))
    return sums


def column_sums(x):
    return _column_shares(x, THREADS).sum(axis=0)


@parallel
def middle_sums(x):
    sums = np.empty((len(x), x.shape[2]), x.dtype)
    for i in prange(len(x)):
        sums[i] = _add_rows(x[i])
    return sums


@helper
def _run_on(values, total, results):
    for i in range(values.size):
        total += values[i]
        results[i] = total


@parallel
def _running_total(x, results, threads):
    totals = np.empty(threads, x.dtype)
    for thread in prange(threads):
        totals[thread] = _total(share(x, thread, threads))
    for thread in prange(threads):
        _run_on(share(x, thread, threads), _total(totals[:thread]), share(results, thread, threads))


@helper
def _total(values):
    total = float32(0)
    for i in range(values.size):
        total += values[i]
    return total


@parallel
def _running_rows(x, results):
    for i in prange(len(x)):
        _run_on(x[i], float32(0), results[i])


@helper
def _run_down(x, results, thread, threads):
    above = np.zeros_like(share(x[0], thread, threads))
    for i in range(len(x)):
        row, out = share(x[i], thread, threads), share(results[i], thread, threads)
        for j in range(row.size):
            out[j] = above[j] + row[j]
        above = out


@parallel
def _running_columns(x, results, threads):
    for thread in prange(threads):
        _run_down(x, results, thread, threads)


_results = {}


def _result_for(x):
    """One array serves every call, as pystream's pool does: fresh pages cost more than the scan."""
    if x.shape not in _results:
        _results.clear()
        _results[x.shape] = np.empty_like(x)
    return _results[x.shape]


def running_total(x):
    _running_total(x, results := _result_for(x), THREADS)
    return results


def running_rows(x):
    _running_rows(x, results := _result_for(x))
    return results


def running_columns(x):
    _running_columns(x, results := _result_for(x), THREADS)
    return results


@helper
def _keep_positives(values, kept):
    """Without a branch, which random data would defeat."""
    count = np.uint64(0)
    for i in range(values.size):
        if count == kept.size:
            break
        kept[count] = values[i]
        count += np.uint64(values[i] > 0)


@helper
def _count_positives(values):
    count = 0
    for i in range(values.size):
        count += values[i] > 0
    return count


@parallel
def _positives(x, kept, threads):
    counts = np.zeros(threads + 1, np.int64)
    for thread in prange(threads):
        counts[int64(thread) + 1] = _count_positives(share(x, thread, threads))
    ends = counts.cumsum()
    for thread in prange(threads):
        _keep_positives(share(x, thread, threads), kept[ends[thread] : ends[int64(thread) + 1]])
    return ends[-1]


def positives(x):
    kept = _result_for(x)
    return kept[: _positives(x, kept, THREADS)]


@helper
def _add_each(bins, weights, sums):
    for i in range(bins.size):
        sums[np.uint32(bins[i])] += 1 if weights is None else weights[i]


@parallel
def _count_shares(bins, private):
    for thread in prange(len(private)):
        _add_each(share(bins, thread, len(private)), None, private[thread])


@parallel
def _add_shares(bins, weights, private):
    threads = len(private)
    for thread in prange(threads):
        _add_each(share(bins, thread, threads), share(weights, thread, threads), private[thread])


def histogram(bins, counts):
    _count_shares(bins, private := np.zeros((THREADS, counts.size), counts.dtype))
    private.sum(axis=0, out=counts)


byte_histogram = histogram


def add_at(bins, weights, sums):
    _add_shares(bins, weights, private := np.zeros((THREADS, sums.size), sums.dtype))
    private.sum(axis=0, out=sums)


@helper
def _last_in(values):
    last = float32(0)
    for i in range(values.size):
        if values[i] != 0:
            last = values[i]
    return last


@parallel
def _last_nonzero(x, threads):
    lasts = np.empty(threads, x.dtype)
    for thread in prange(threads):
        lasts[thread] = _last_in(share(x, thread, threads))
    return _last_in(lasts)


def last_nonzero(x):
    return _last_nonzero(x, THREADS)

import threading

import pytest

from dbcluster.parallel import Background, in_parallel, thread_limit


def test_results_keep_their_order():
    with thread_limit(4):
        assert in_parallel(lambda item: item * item, range(500)) == [item * item for item in range(500)]


def test_one_thread_means_the_caller():
    with thread_limit(1):
        assert set(in_parallel(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}


def test_an_error_in_a_helper_reaches_the_caller():
    caller, both = threading.get_ident(), threading.Barrier(2, timeout=30)

    def work(_):
        both.wait()
        if threading.get_ident() != caller:
            raise KeyError("from the helper")

    with thread_limit(2), pytest.raises(KeyError, match="from the helper"):
        in_parallel(work, range(2))


def test_a_waiting_caller_shares_the_background_work():
    workers, both = set(), threading.Barrier(2, timeout=30)
    with thread_limit(2):
        background = Background()
    background.submit(
        lambda: in_parallel(lambda _: (both.wait(), workers.add(threading.get_ident())), range(2))
    )
    background.wait()
    assert len(workers) == 2
    assert threading.get_ident() in workers


def test_a_background_error_is_raised_once():
    with thread_limit(2):
        background = Background()
    background.submit(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        background.wait()
    background.wait()

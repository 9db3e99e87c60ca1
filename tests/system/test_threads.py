"""Reading ahead keeps the order, the errors and the files of reading in turn."""

import threading

import pytest

from pe_cli.system.threads import computing, read_ahead


@pytest.mark.parametrize("threads", [1, 2])
def test_items_come_in_order_until_the_error(threads):
    def items():
        yield from range(5)
        raise KeyError

    seen = []
    with computing(threads), pytest.raises(KeyError):
        seen.extend(read_ahead(items()))
    assert seen == list(range(5))


def test_closing_waits_for_the_item_being_read():
    has_begun, may_end, read = threading.Event(), threading.Event(), []

    def items():
        yield 0
        has_begun.set()
        may_end.wait()
        read.append(1)
        yield 1

    with computing(2):
        ahead = read_ahead(items())
        next(ahead)
        has_begun.wait()
        threading.Timer(0.05, may_end.set).start()
        ahead.close()
        assert read == [1]

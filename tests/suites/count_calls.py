"""A pytest plugin that reports how many reads and writes were native, and fails the run on none."""

import pytest
from support.pipeline import counting_calls


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    with counting_calls() as counts:
        result = yield
    print(f"\nof {counts.total()} reads and writes:")
    for reason, count in counts.most_common():
        print(f"{count:8}  {reason}")
    session.testsfailed += not (counts["native"] and counts["native write"])
    return result

"""A pytest plugin that reports how many of a run's reads were native, and fails it if none were."""

import pytest
from support.pipeline import counting_calls


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    with counting_calls() as counts:
        result = yield
    print(f"\n{counts['native']} of {counts.total()} reads were native")
    for reason, count in counts.most_common():
        print(f"{count:8}  {reason}")
    session.testsfailed += not counts["native"]
    return result

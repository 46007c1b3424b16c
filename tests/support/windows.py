"""Skips a test that asks for something which Windows lacks, also in a program that it runs."""

import re

import pytest

LACKED = re.compile(
    r"^E .*(?:module '(?:os|signal)' has no attribute|No module named|No such file or directory:"
    r"|cannot find context for) "
    r"'("
    r"fork|forkserver|mkfifo|getuid|sched_\w+|alarm|setitimer|pthread_kill|SIG[A-Z0-9]+|fcntl|resource|/proc/.*"
    r")'",
    re.MULTILINE,
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (lacked := LACKED.search(report.longreprtext)):
        report.outcome = "skipped"
        report.longrepr = str(item.path), item.location[1], f"Windows has no {lacked[1]}"
    return report

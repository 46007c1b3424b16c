"""A pytest plugin that turns the h5py switch on. With GATE=open, small calls are native too."""

import os
from contextlib import nullcontext

import pytest
from support.switch import counting_native_calls, gate_open

import fastchunk


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    is_open = os.environ.get("GATE") == "open"
    gate = gate_open() if is_open else nullcontext()
    with gate, fastchunk.h5py.enable(), counting_native_calls() as counts:
        result = yield
    print(f"\n{counts['native read']} native reads, {counts['native write']} native writes")
    session.testsfailed += is_open and not counts
    return result

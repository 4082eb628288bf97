"""The cores and the devices that a fit may use."""

import os

import pytest
import torch

from pycqr.common.workers import threads
from pycqr.nets.runtime import tensor_mode


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux sets an affinity")
def test_all_cores_means_those_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads(-1) == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("device", ["mps", "meta"])
def test_a_device_needs_no_autocast(device):
    with tensor_mode(device):
        assert torch.is_inference_mode_enabled()

"""The `device` fixture, which runs a test on each back end of boxloss.torch."""

import os

import pytest

torch = pytest.importorskip("torch")

from boxloss._torch import operators, plain  # noqa: E402

BACK_ENDS = ["cpu", "plain", "interpreter", pytest.param("cuda", marks=pytest.mark.cuda)]


def send_cpu_tensors_to(back_end, monkeypatch):
    monkeypatch.setattr(operators, "cpu", back_end)


@pytest.fixture(params=BACK_ENDS)
def device(request, monkeypatch):
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("no GPU")
        return "cuda"
    if request.param == "plain":
        send_cpu_tensors_to(plain, monkeypatch)
    if request.param == "interpreter":
        pytest.importorskip("triton")
        if os.environ.get("TRITON_INTERPRET") != "1":
            pytest.skip("the kernels run on the GPU instead")
        send_cpu_tensors_to(operators._triton_back_end(), monkeypatch)
    return "cpu"

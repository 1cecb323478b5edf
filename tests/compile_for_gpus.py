"""Compile the Triton kernels for real GPUs, with none present, and print their names.

The interpreter accepts things that the compiler refuses. It must be off, hence this own process.
"""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import boxloss.torch as bt
from boxloss._torch import fused, operators

from .helpers import named
from .oracle import LOSSES

POINTERS = {"float32": "fp32", "float64": "fp64", "bfloat16": "bf16", "int64": "i64", "bool": "u1"}


def type_of(value, place, constants):
    """As Triton's launcher sees an argument: None and 1 are constants."""
    if isinstance(value, tuple):
        return tuple(type_of(item, (*place, k), constants) for k, item in enumerate(value))
    if isinstance(value, torch.Tensor):
        return "*" + POINTERS[str(value.dtype).removeprefix("torch.")]
    if value is None or value == 1:
        constants[place] = value
        return "constexpr"
    return "i32" if abs(value) < 2**31 else "i64"


def compile_instead(kernel, programs, device, **arguments):
    signature, constants = {}, {}
    for place, name in enumerate(kernel.arg_names):
        if name.isupper():
            signature[name], constants[place,] = "constexpr", arguments[name]
        else:
            signature[name] = type_of(arguments[name], (place,), constants)
    for architecture in (80, 90):
        source, target = (
            ASTSource(kernel, signature, constants),
            GPUTarget("cuda", architecture, 32),
        )
        code = triton.compile(source, target, {"enable_fp_fusion": False}).asm["ptx"]
        if kernel.__name__ != "softmax_kernel":  # or the bits would not be the CPU's
            assert "fma.rn.f32" not in code
            assert "div.full" not in code
        print(f"{kernel.__name__}:sm_{architecture}")


def main():
    fused.launch, operators.cpu = compile_instead, fused
    a, b, labels = torch.ones(9, 4, requires_grad=True), torch.ones(9, 4), torch.arange(9)
    for name in LOSSES:
        bt.box_loss(a, b, named(name), reduction="mean")
    wide = a.double()
    bt.box_loss(wide, wide, named("focal_eiou", gamma=1.3), weights=labels, reduction="normalized")
    bt.aligned(a[:1].bfloat16(), b[:1], "siou", fmt="cxcywh")
    bt.binary_focal_loss(a, b > 0, reduction="sum")
    bt.binary_cross_entropy(a, a, from_logits=False)
    bt.cross_entropy(a, labels, ignore_index=0, reduction="mean")
    bt.focal_loss(wide[:, :1], labels)
    bt.focal_loss(a, labels, from_logits=False)
    bt.pairwise(a, b)
    turned = torch.ones(9, 5, requires_grad=True)
    bt.box_loss(turned, turned.detach(), fmt="cxcywh_rad")
    bt.pairwise(wide[:1], b[:1], "ciou")
    bt.best_match(a, b, "ciou", mask1=labels > 0, mask2=labels > 0)
    bt.best_match(wide[:1], b[:1], named("mpdiou"))


if __name__ == "__main__":
    main()

"""`boxloss.torch`: the formulas as PyTorch operators.

functions, modules --> operators --> cpu | fused (Triton) | plain
  check shapes         autograd       each takes a `Recipe`, and has the same three functions
"""

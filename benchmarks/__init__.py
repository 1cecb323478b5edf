"""Speed beside the peers. Run `python -m benchmarks --help` from the repository root."""

import os

os.environ.setdefault("TORCH_LOGS", "-all")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

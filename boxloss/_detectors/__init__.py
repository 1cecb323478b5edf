"""Run an ONNX detector over pictures: `feeding` makes its inputs, and `decoding` reads its head."""

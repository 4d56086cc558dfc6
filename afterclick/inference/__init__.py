"""A trained model: its bundle, and scoring with it on PyTorch or ONNX Runtime."""

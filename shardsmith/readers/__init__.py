"""Reading the output: plain Python, PyTorch, TensorFlow, MXNet."""

"""What PyTorch/XLA's `result_analyzer.py` and `aggregate.py` write, in their formats."""

"""Speed and simulations. `uv run --group bench python -m benchmarks` reruns the speed table."""

"""Write the synthetic demo runs again, from their seeds: `python -m data.make_demo`."""

from pathlib import Path

from data.generators import device, history, ops, sweeps, ttrt, xla

if __name__ == "__main__":
    for generator in (ops, device, sweeps, xla, ttrt, history):
        generator.write_demo(Path(__file__).parent)

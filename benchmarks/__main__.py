"""Run every benchmark, each in a fresh process, so that none inherits another's memory."""

import subprocess
import sys

for name in ("speed", "calls", "tokens", "likeness", "readers", "scale", "explorer", "viewer", "slices"):
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)

"""Faults that people report, rebuilt on synthetic data, and healthy loaders that only look suspicious.

Each module has `build()` and `EXPECT`. There, `raises` and `first_batch` are what a plain loop does on torch 2.13.
The other keys are model-labelled: `kind` (`also` lists fair alternatives), `culprits`, `field`, and `random`.
"""

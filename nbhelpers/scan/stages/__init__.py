"""The stages of a scan, in their order: probe, sweep, confirm, try the real workers, and run the step."""

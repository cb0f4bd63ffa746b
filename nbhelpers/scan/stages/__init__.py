"""The stages of a scan, in their order: probe, sweep, confirm, and try the real workers."""

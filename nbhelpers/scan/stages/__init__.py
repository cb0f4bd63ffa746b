"""The stages of a scan, in their order: pilot, sweep, confirm, try the real workers, and run the step."""

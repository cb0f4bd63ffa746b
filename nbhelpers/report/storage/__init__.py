"""The saved report: a zip of JSON and .npy files, whose format docs/sharing.md specifies."""

"""Find the sample that breaks a PyTorch DataLoader, see it, and repair the loader."""

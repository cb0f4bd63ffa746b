"""What nbhelpers knows about DataLoader and about other libraries' loaders."""

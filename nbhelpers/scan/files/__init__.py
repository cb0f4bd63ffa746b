"""The files that each sample was seen to read, and which of them is at fault."""

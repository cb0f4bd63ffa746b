"""CT scans: readers, geometry, Hounsfield units and windows."""

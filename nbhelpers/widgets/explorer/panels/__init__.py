"""Functions that turn results and a cursor into the HTML of one panel each."""

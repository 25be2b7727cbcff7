"""From a file as people save it to columns of numbers."""

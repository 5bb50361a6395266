"""The functions that `orchestra.engine` offers, in a file for each thing that they act on."""

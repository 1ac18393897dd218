"""The `pystream` command."""

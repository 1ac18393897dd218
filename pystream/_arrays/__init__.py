"""NumPy's operators and protocols on streams."""

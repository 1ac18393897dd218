"""What the extension's devices and streams leave to Python."""

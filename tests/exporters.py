"""Stand-ins for other libraries' arrays."""


class WithDLPack:
    """Its methods belong to its type, which is where NumPy 1.26 looks for them."""

    def __init__(self, values, device=(1, 0)):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device

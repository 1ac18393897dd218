"""What a row must reach, and whether it did."""

# As a rival, this copies a large buffer within the device, and is compared in bytes a second.
COPY = "device copy"


def duration_text(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-4 else (1e3, "ms") if seconds < 10 else (1, "s")
    value = seconds * scale
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


class Target:
    """pystream's speed as a multiple of the fastest rival's, whose time is raised by the allowance.

    With no rival, the allowance in seconds is all the time there is.
    """

    def __init__(self, ratio, *rivals, allowance=0):
        self.ratio, self.rivals, self.allowance = ratio, rivals, allowance

    def __str__(self):
        if not self.rivals:
            return f"under {duration_text(self.allowance)}"
        rivals = self.rivals[0] if len(self.rivals) == 1 else "best of " + ", ".join(self.rivals)
        if self.allowance and self.ratio == 1:
            return f"{rivals} + {duration_text(self.allowance)}"
        return f"{self.ratio:.3g}x {rivals}"

    def judge(self, ours, seconds):
        """From pystream's time and each contestant's. "met" is None if a rival is missing."""
        if any(rival not in seconds for rival in self.rivals):
            return {"goal": str(self), "met": None, "reached": "rival not installed"}
        best = min((seconds[rival] for rival in self.rivals), default=0)
        ratio = (best + self.allowance) / ours
        reached = f"{ratio:.3f}x" if abs(ratio - self.ratio) < 0.01 else f"{ratio:.2f}x"
        if self.allowance:
            sign = "" if not self.rivals else "+" if ours >= best else "-"
            reached = sign + duration_text(abs(ours - best))
        return {"goal": str(self), "met": ratio >= self.ratio, "reached": reached}

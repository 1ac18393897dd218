"""Array formulas that more than one library runs."""

import numpy as np

# Formula 26.2.17 of Abramowitz and Stegun's Handbook of Mathematical Functions.
CDF_SERIES = (0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429)


def _normal_cdf(library, d):
    a1, a2, a3, a4, a5 = CDF_SERIES
    k = 1 / (1 + 0.2316419 * library.abs(d))
    series = k * (a1 + k * (a2 + k * (a3 + k * (a4 + k * a5))))
    tail = 0.3989422804 * library.exp(-0.5 * d * d) * series
    return library.where(d > 0, 1 - tail, tail)


def black_scholes(library, rate, volatility, spot, strike, years):
    """Call and put prices. The library is numpy or torch."""
    spread = volatility * library.sqrt(years)
    d1 = (library.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    discounted = strike * library.exp(-rate * years)
    call = spot * _normal_cdf(library, d1) - discounted * _normal_cdf(library, d1 - spread)
    return call, call - spot + discounted


def escape_steps(x, y, limit):
    """Steps of the Mandelbrot iteration, working only on the points that have not yet escaped."""
    c = (x + 1j * y).ravel()
    z, remaining = np.zeros_like(c), np.arange(c.size)
    steps = np.zeros(c.size, np.int32)
    for step in range(1, limit + 1):
        steps[remaining] = step
        z = z * z + c
        inside = z.real * z.real + z.imag * z.imag <= 4
        z, c, remaining = z[inside], c[inside], remaining[inside]
    return steps

"""Fits, sorts, parses and prints with numpy, much of which is Python. The argument is the number of rounds."""

import io
import sys

import numpy as np

random = np.random.default_rng(1)
for _ in range(int(sys.argv[1])):
    x, text = random.normal(size=(2000, 5)), io.StringIO()
    np.savetxt(text, x)
    table = np.genfromtxt(io.StringIO(text.getvalue()))
    np.polynomial.Chebyshev.fit(table[:, 0], table[:, 1], 25).roots()
    np.apply_along_axis(np.median, 1, table[:300])
    np.unique(random.integers(50, size=(9000, 3)), axis=0)
    np.array2string(table[:150])
    np.histogramdd(table, bins=8)

"""Small dense linear algebra. Kernels cannot call BLAS, which allocates and starts threads of its own."""

import math

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import routine, summing_routine
from bayesdp.inference.kernels.elementary import exp
from bayesdp.inference.kernels.vectors import add, dot, fill


@routine
def sigmoid(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@routine
def log_sigmoid(logit: float) -> float:
    return (logit if logit < 0 else 0.0) - math.log(1 + math.exp(-abs(logit)))


@routine
def combine(weights: Floats, rows: Floats, out: Floats) -> None:
    """out = weights @ rows, over as many weights as there are rows."""
    fill(out, 0.0)
    for i in range(len(rows)):
        add(rows[i], weights[i], out)


@summing_routine
def lower_products(left: Floats, right: Floats, out: Floats) -> None:
    """out = left @ right.T, where `left` stands for the last rows of a symmetric matrix, up to its diagonal.

    Tiles of three rows by three stay in registers. Those at an edge repeat its last row.
    """
    rows, columns = len(left), len(right)
    for i0 in range(0, rows, 3):
        i1, i2 = i0 + (i0 + 1 < rows), i0 + 2 * (i0 + 2 < rows)
        for j0 in range(0, columns - rows + (i2 if i2 > i1 else i1) + 1, 3):
            j1, j2 = j0 + (j0 + 1 < columns), j0 + 2 * (j0 + 2 < columns)
            a, b, c, x, y, z = left[i0], left[i1], left[i2], right[j0], right[j1], right[j2]
            ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
            for k in range(len(a)):
                ax, ay, az = ax + a[k] * x[k], ay + a[k] * y[k], az + a[k] * z[k]
                bx, by, bz = bx + b[k] * x[k], by + b[k] * y[k], bz + b[k] * z[k]
                cx, cy, cz = cx + c[k] * x[k], cy + c[k] * y[k], cz + c[k] * z[k]
            out[i0, j0], out[i0, j1], out[i0, j2] = ax, ay, az
            out[i1, j0], out[i1, j1], out[i1, j2] = bx, by, bz
            out[i2, j0], out[i2, j1], out[i2, j2] = cx, cy, cz


@summing_routine
def combine_many(weights: Floats, skipped: int, rows: Floats, out: Floats) -> None:
    """out = weights[:, skipped:] @ rows, six rows to a pass."""
    for i in range(len(out)):
        target, own, whole = out[i], weights[i, skipped:], len(rows) - len(rows) % 6
        combine(own[whole:], rows[whole:], target)
        for j in range(0, whole, 6):
            a, b, c, d, e, f = own[j], own[j + 1], own[j + 2], own[j + 3], own[j + 4], own[j + 5]
            u, v, w, x, y, z = rows[j], rows[j + 1], rows[j + 2], rows[j + 3], rows[j + 4], rows[j + 5]
            for k in range(len(target)):
                target[k] += a * u[k] + b * v[k] + c * w[k] + d * x[k] + e * y[k] + f * z[k]


@routine
def factorise(matrix: Floats, first: int, size: int) -> float:
    """Overwrite rows `first` to `size` of a lower triangle with its Cholesky factor's; return their log det.

    A direction with no variance to within rounding keeps a trace of it, so that the factor stays finite.
    """
    log_determinant = 0.0
    for i in range(first, size):
        row = matrix[i]
        for j in range(i):
            row[j] = (row[j] - dot(row[:j], matrix[j])) / matrix[j, j]
        pivot, least = row[i] - dot(row[:i], row), 1e-14 * abs(row[i]) + 1e-200
        row[i] = math.sqrt(least if pivot < least else pivot)
        log_determinant += 2 * math.log(row[i])
    return log_determinant


@routine
def solve_transposed(factor: Floats, vector: Floats) -> None:
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= factor[i, i]
        add(factor[i], -vector[i], vector[:i])


@routine
def solve(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with the inverse of factor @ factor.T times it."""
    start = 0
    while start < len(vector) and vector[start] == 0:
        start += 1
    for i in range(start, len(vector)):
        vector[i] = (vector[i] - dot(vector[start:i], factor[i, start:])) / factor[i, i]
    solve_transposed(factor, vector)


@routine
def inverse_row(factor: Floats, index: int, out: Floats) -> None:
    fill(out, 0.0)
    out[index] = 1.0
    solve(factor, out)

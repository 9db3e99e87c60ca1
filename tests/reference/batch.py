"""Twins of the batch methods. Each takes the rows of every epoch, and yields θ after each."""

import numpy as np


def _begin(p, flags):
    sigma = np.array([[flags["step"]], [flags["dual_step"]]]) * flags.get("gains", 1)
    return np.array([p.start, np.zeros(p.d)]), sigma


def gains(p, damping):
    """Each feature's factors for the steps of θ and w."""
    squares = np.square(p.phi).sum(axis=0)
    usual = squares[squares > 0].mean()
    factors = (1 + damping) / (np.where(squares > 0, squares, usual) + damping * usual)
    factors *= squares.sum() / (squares @ factors)
    return np.array([np.ones(p.d) if p.reg else factors, factors])


def lstd(p, epochs, flags):
    yield p.minimiser()


def pdbg(p, epochs, flags):
    x, sigma = _begin(p, flags)
    for _ in epochs:
        x = x - sigma * p.B(x)
        yield x[0]


def _boost(flags, t):
    """A row that is drawn more often than others counts for less."""
    return 1 / (len(flags["chances"]) * flags["chances"][t]) if "chances" in flags else 1


def _svrg_epoch(p, snapshot, sigma, rows, flags):
    x, full = snapshot, p.B(snapshot)
    for t in rows:
        change, penalty = p.B_t(t, x) - p.B_t(t, snapshot), [[p.reg], [0]] * (x - snapshot)
        x = x - sigma * (_boost(flags, t) * (change - penalty) + penalty + full)
    return x


def svrg(p, epochs, flags):
    x, sigma = _begin(p, flags)
    for rows in epochs:
        x = _svrg_epoch(p, x, sigma, rows, flags)
        yield x[0]


def svrg_aa(p, epochs, flags):
    """Anderson's mixing of all past epochs, as it is usually written."""
    x, sigma = _begin(p, flags)
    images, moves = [], []
    for rows in epochs:
        images.append(_svrg_epoch(p, x, sigma, rows, flags).ravel())
        moves.append(images[-1] - x.ravel())
        mix = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1])[0]
        x = (images[-1] - mix @ np.diff(images, axis=0)).reshape(2, -1)
        yield x[0]


def saga(p, epochs, flags):
    x, sigma = _begin(p, flags)

    def penalty(x):
        return np.array([p.reg * x[0], np.zeros(p.d)])

    table = [p.B_t(t, x) - penalty(x) for t in range(p.n)]
    for rows in epochs:
        for t in rows:
            fresh = p.B_t(t, x) - penalty(x)
            x = x - sigma * (
                np.mean(table, axis=0) + _boost(flags, t) * (fresh - table[t]) + penalty(x)
            )
            table[t] = fresh
        yield x[0]


def td_svrg(p, epochs, flags):
    theta = p.start
    for rows in epochs:
        snapshot = theta
        for t in rows:
            theta = theta - flags["step"] * (p.A_t(t) @ (theta - snapshot) + p.A @ snapshot - p.b)
        yield theta

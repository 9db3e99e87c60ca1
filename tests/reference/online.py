"""Twins of the online methods. Each takes the rows of every epoch, and yields θ after each."""

import numpy as np


class Steps:
    """α for each row in turn, under the decaying schedule if there is one."""

    def __init__(self, p, flags):
        self.p, self.step, self.decay, self.episode = (
            p,
            flags.get("step") or 1,
            flags.get("decay"),
            1,
        )

    def __call__(self, t):
        scale = 1 if self.decay is None else (self.decay + 1) / (self.decay + self.episode)
        self.episode += self.p.ends[t]
        return self.step * scale


def td(p, epochs, flags):
    theta, alpha = p.start, Steps(p, flags)
    for rows in epochs:
        for t in rows:
            theta = theta + alpha(t) * (p.r[t] - p.u[t] @ theta) * p.q[t] * p.z[t]
        yield theta


def gtd2(p, epochs, flags):
    x, alpha = np.array([p.start, np.zeros(p.d)]), Steps(p, flags)
    for rows in epochs:
        for t in rows:
            x = x - np.array([[alpha(t)], [flags["dual_step"]]]) * p.B_t(t, x)
        yield x[0]


def tdc(p, epochs, flags, dual_reg=0):
    theta, w, alpha = p.start, np.zeros(p.d), Steps(p, flags)
    for rows in epochs:
        for t in rows:
            delta, z, phi = p.r[t] - p.u[t] @ theta, p.z[t], p.phi[t]
            correction = p.discounts[t] * (1 - p.lam) * (z @ w) * p.next_phi[t]
            theta = theta + alpha(t) * p.q[t] * (delta * z - correction)
            w = w + flags["dual_step"] * (p.q[t] * delta * z - (phi @ w) * phi - dual_reg * w)
        yield theta


def tdrc(p, epochs, flags):
    return tdc(p, epochs, {"dual_step": flags["step"]} | flags, dual_reg=1)


def ilstd(p, epochs, flags):
    """`flags["fractions"]` yields the uniform numbers behind random selection."""
    theta, alpha = p.start.copy(), Steps(p, flags)
    M, mu, mass, seen = np.zeros((p.d, p.d)), np.zeros(p.d), np.zeros(p.d), []
    boldness = min(np.linalg.norm(np.abs(p.phi).sum(axis=1)) / np.linalg.norm(p.phi), 4)
    for rows in epochs:
        for t in rows:
            M += p.A_t(t)
            mu += p.q[t] * (p.r[t] - p.u[t] @ theta) * p.z[t]
            mass += p.q[t] * np.abs(p.z[t]).sum() * np.abs(p.phi[t])
            seen += [j for j in np.flatnonzero(p.phi[t]) if j not in seen]
            step = alpha(t)
            for _ in range(flags.get("descents", 1)):
                if flags.get("select") == "random":
                    j = seen[int(next(flags["fractions"]) * len(seen))]
                else:
                    j = np.argmax(np.abs(mu))
                change = step * mu[j]
                if not flags.get("step") and change:
                    change /= max(M[j, j], (np.abs(M[:, j]).sum() + 0.2 * mass[j]) / boldness)
                theta[j] += change
                mu -= change * M[:, j]
        yield theta.copy()

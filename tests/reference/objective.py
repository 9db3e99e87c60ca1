"""The objective, with a matrix for every row."""

import numpy as np


class Objective:
    def __init__(self, data, lam=0.0, reg=0.0, projected=True, inherits=None):
        self.n, self.d = data.phi.shape
        self.lam, self.reg = lam, reg
        self.phi, self.r, self.ends = data.phi, data.rewards, data.terminals | data.timeouts
        self.q = np.ones(self.n) if data.ratios is None else data.ratios
        self.start = np.zeros(self.d) if data.start is None else data.start
        self.C = self.phi.T @ self.phi / self.n
        self.C_plus = np.linalg.pinv(self.C, rcond=1e-12, hermitian=True)
        self.next_phi = data.next_phi @ self.C @ self.C_plus if projected else data.next_phi
        self.discounts = np.where(data.terminals, 0, data.gamma)
        self.u = self.phi - self.discounts[:, None] * self.next_phi
        self.z = self.phi.copy()
        for t in range(1, self.n):
            if not self.ends[t - 1]:
                share = self.q[t - 1] if inherits is None else inherits[t]
                self.z[t] += data.gamma * lam * share * self.z[t - 1]
        self.A = (self.q[:, None] * self.z).T @ self.u / self.n
        self.b = (self.q * self.r) @ self.z / self.n

    def A_t(self, t):
        return self.q[t] * np.outer(self.z[t], self.u[t])

    def b_t(self, t):
        return self.q[t] * self.r[t] * self.z[t]

    def B_t(self, t, x):
        theta, w = x
        A, C = self.A_t(t), np.outer(self.phi[t], self.phi[t])
        return np.array([self.reg * theta - A.T @ w, A @ theta - self.b_t(t) + C @ w])

    def B(self, x):
        return np.mean([self.B_t(t, x) for t in range(self.n)], axis=0)

    def f(self, theta):
        error = self.A @ theta - self.b
        return 0.5 * error @ self.C_plus @ error + 0.5 * self.reg * theta @ theta

    def minimiser(self):
        values, vectors = np.linalg.eigh(self.C)
        kept = values > 1e-12 * values[-1]
        whiten = (vectors[:, kept] / np.sqrt(values[kept])).T
        matrix = np.vstack([whiten @ self.A, np.sqrt(self.reg) * np.eye(self.d)])
        return np.linalg.lstsq(matrix, np.append(whiten @ self.b, np.zeros(self.d)), rcond=1e-10)[0]

    def gap(self, theta):
        best = self.f(self.minimiser())
        return (self.f(theta) - best) / (
            self.f(np.zeros(self.d) if self.b.any() else self.start) - best
        )

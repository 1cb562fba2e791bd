"""K-SVD, with one power iteration in place of each SVD (Rubinstein, Zibulevsky and Elad 2008)."""

import numpy as np
from numpy.random import Generator

from napari_denoise.methods.dictionary.kernels import matching_pursuit, multiply
from napari_denoise.methods.dictionary.learner import Learner, duplicates, in_chunks
from napari_denoise.work import Work


class KSingularValues(Learner):
    def start(self, patches: np.ndarray) -> None:
        self._patches = patches

    def code(self, patches: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray:
        enough = self.dimensions * (self.method.tolerance * self.noise_std) ** 2
        correlations, energies = multiply(patches, self.atoms.T.copy()), np.square(patches).sum(1)
        return matching_pursuit(correlations, self.gram, energies, enough, self.method.sparsity)

    def sweep(self, rng: Generator) -> Work[float]:
        for _, spare in duplicates(self.atoms):
            self.atoms[spare] = 0  # unused now, it is drawn anew below
        patches, atoms = self._patches, self.atoms.copy()
        codes = yield from in_chunks(lambda chunk: self.code(patches[chunk]), len(patches))
        residual = patches - multiply(codes, atoms)
        worst_fitted = iter(np.resize(np.argsort(-np.square(residual).sum(1)), len(atoms)))
        for k, weights in enumerate(codes.T.copy()):
            users = np.flatnonzero(weights)
            without = residual[users] + np.outer(weights[users], atoms[k])
            direction = weights[users] @ without if len(users) else patches[next(worst_fitted)]
            if length := np.linalg.norm(direction):
                atoms[k] = direction / length
            residual[users] = without - np.outer(without @ atoms[k], atoms[k])
        self.atoms, self.usage = atoms, np.count_nonzero(codes, 0) / len(codes)
        return float(np.sqrt(np.square(residual).sum() / (len(patches) * self.dimensions)))

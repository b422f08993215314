"""One pass of serial DP-means and of serial BP-means, row by row, as the papers describe them."""

import itertools

import numpy as np


def dp_means_pass(x, centres, penalty, order):
    centres, labels = list(centres), np.empty(len(x), int)
    for row in order:
        distances = ((x[row] - np.array(centres)) ** 2).sum(1)
        labels[row] = distances.argmin() if distances.min() <= penalty else len(centres)
        if labels[row] == len(centres):
            centres.append(x[row])
    return np.array(centres), labels


def bp_means_pass(x, features, penalty):
    subsets = np.array(list(itertools.product((0, 1), repeat=len(features))))
    opened, held = [], []
    for row in x:
        z = list(subsets[((row - subsets @ features) ** 2).sum(1).argmin()])
        residual = row - z @ features
        for feature in opened:
            z.append(int(penalty < residual @ residual > ((residual - feature) ** 2).sum()))
            residual = residual - z[-1] * feature
        if residual @ residual > penalty:
            opened.append(residual)
            z.append(1)
        held.append(z)
    width = len(features) + len(opened)
    return np.array([*features, *opened]), np.array([z + [0] * (width - len(z)) for z in held])


def within_squares(x, labels):
    labels = np.asarray(labels)
    return sum(((x[labels == k] - x[labels == k].mean(0)) ** 2).sum() for k in set(labels))


def residual_squares(x, z):
    return ((x - z @ np.linalg.lstsq(z, x)[0]) ** 2).sum() if z.size else (x**2).sum()

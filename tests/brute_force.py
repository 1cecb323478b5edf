"""Pairs, top-k, matching and NMS, the slow and obvious way, from the whole matrix."""

import numpy as np


def intersecting(a, b):
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    return (high > low).all(axis=2)


def top_k(matrix, allowed, k, empty):
    indices, values = np.full((len(matrix), k), -1), np.full((len(matrix), k), empty, matrix.dtype)
    for row, (scores, mask) in enumerate(zip(matrix, allowed, strict=True)):
        columns = np.flatnonzero(mask)
        best = columns[np.argsort(-scores[columns], kind="stable")[:k]]
        indices[row, : len(best)], values[row, : len(best)] = best, scores[best]
    return indices, values


def match_by_value(matrix, allowed):
    matches, taken = {}, set()
    for row, col in np.argwhere(allowed)[np.argsort(-matrix[allowed], kind="stable")].tolist():
        if row not in matches and col not in taken:
            matches[row] = col
            taken.add(col)
    return matches


def match_by_score(matrix, allowed, scores):
    matches, free = {}, np.ones(matrix.shape[1], bool)
    for row in np.argsort(-scores, kind="stable").tolist():
        columns = np.flatnonzero(allowed[row] & free)[::-1]
        if len(columns):
            matches[row] = columns[matrix[row, columns].argmax()]
            free[matches[row]] = False
    return matches


def nms(suppresses, scores):
    clusters, kept = np.full(len(scores), -1), []
    for box in np.argsort(-scores, kind="stable"):
        if clusters[box] < 0:
            kept.append(box)
            clusters[box] = box
            clusters[suppresses[box] & (clusters < 0)] = box
    return kept, clusters

"""Choose k for Fisher's irises, and draw the result. Needs scikit-learn and Matplotlib.

Usage: python examples/iris.py [folder to keep the picture in]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import gpukmeans as gk

iris = load_iris()
selection = gk.choose_k(iris.data, range(1, 9), random_state=0)
print(selection)

# Two of the species overlap, so the silhouette counts them as one. Three clusters part them.
result = gk.fit(iris.data, 3, random_state=0)
print("\nFlowers in clusters 0, 1 and 2:")
for species, name in enumerate(iris.target_names):
    print(f"  {name:<11}", np.bincount(result.labels[iris.target == species], minlength=3))

figure = Figure(figsize=(10, 7.5), layout="constrained")
axes = figure.subplots(2, 2).ravel()
gk.plot.elbow(selection, axes[0])
gk.plot.silhouette_by_k(selection, axes[1])
gk.plot.clusters(result, iris.data, axes[2])
gk.plot.silhouette(iris.data, result.labels, axes[3])
with tempfile.TemporaryDirectory() as scratch:
    figure.savefig(Path(sys.argv[1] if len(sys.argv) > 1 else scratch, "iris.png"))

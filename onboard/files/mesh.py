"""Meshes in OBJ, PLY, STL or glTF, through trimesh."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onboard.errors import InputError

KINDS = (".obj", ".ply", ".stl", ".gltf", ".glb", ".off")
MAX_BYTES = 500_000_000


def read_mesh(path: Path) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Vertices and triangles, with a scene's parts put together."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Simplify the mesh.")
    if path.suffix.lower() not in KINDS:
        raise InputError(f"{path} is not a mesh. Give a file ending in {', '.join(KINDS)}.")
    try:
        import trimesh
    except ImportError:
        raise InputError("Meshes need trimesh: pip install 'onboard-follow[mesh]'") from None
    logging.getLogger("trimesh").setLevel(logging.ERROR)
    try:
        mesh: Any = trimesh.load(path, force="mesh", process=False, skip_materials=True)
        vertices, faces = np.array(mesh.vertices, float), np.array(mesh.faces, np.int64)
        whole = len(faces) and np.isfinite(vertices[faces]).all()
    except Exception as error:  # Each of its parsers fails in its own way.
        raise InputError(f"Cannot read {path} ({error!r:.80}). Export the mesh again.") from None
    if not whole:
        raise InputError(f"{path} has no usable triangles. Export it as a surface mesh.")
    used, faces = np.unique(faces, return_inverse=True)
    return vertices[used], faces.reshape(-1, 3)

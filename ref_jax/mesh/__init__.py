"""What stands between a mesh and `soft_rasterize`: gathering, normals and a camera."""

from ref_jax.mesh.geometry import face_normals, face_vertices, look_at, perspective

__all__ = ["face_normals", "face_vertices", "look_at", "perspective"]

"""What stands between a mesh and `soft_rasterize`, which is `ref_jax`'s on every device."""

from ref_jax.mesh import face_normals, face_vertices, look_at, perspective

__all__ = ["face_normals", "face_vertices", "look_at", "perspective"]

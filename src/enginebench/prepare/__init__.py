"""The cached steps before measuring: images, weights and compiles."""

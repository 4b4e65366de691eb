"""The public functions, with TensorFlow 1.15's signatures. Most compose a few primitives."""

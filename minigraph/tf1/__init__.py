"""What only a TensorFlow 1 program needs: its namespaces, its settings, and `minigraph run`."""

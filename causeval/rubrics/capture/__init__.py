"""Read other tools' exports as cases."""

"""Builds the project and its local or git dependencies with their own build backends."""

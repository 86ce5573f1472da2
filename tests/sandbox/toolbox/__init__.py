"""Installs pinned programs into a per-user cache."""

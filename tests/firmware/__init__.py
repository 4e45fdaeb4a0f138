"""Exported firmware."""

"""Agents as data, and that data in files."""

"""Embedded event sources: their storage, and the shape of their events."""

"""Housekeeping: list, show, drop, merge and export studies."""

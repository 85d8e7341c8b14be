"""Puts the routes, the dashboard and the background work together into one app."""

"""The HTTP service: lookups, campaigns and the dashboard."""

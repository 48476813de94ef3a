"""Running the portal itself: its first start, its metrics, and removing old data."""

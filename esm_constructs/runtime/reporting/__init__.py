"""What a run did: as text, as JSON and as a page."""

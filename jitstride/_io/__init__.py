"""Reading, writing and drawing matrices."""

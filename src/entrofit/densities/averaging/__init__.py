"""The automatic sample fit: many small maximum-entropy fits, averaged by their likelihood."""

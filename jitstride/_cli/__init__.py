"""The `jitstride` command."""

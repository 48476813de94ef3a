"""What the engine is given, read from the database."""

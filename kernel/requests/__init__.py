"""Answers workers' requests. Each handler checks the handle, gets a permit, calls a broker, and labels what it read."""

"""The life of a run: the agent at work, the sessions that it delegates to, and the release of its answer."""

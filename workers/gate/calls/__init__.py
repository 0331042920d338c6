"""A tool call, from the proposal to the labelled result."""

"""Everyday requests through the real kernel: how often it asks, and what a hijacked agent gets out."""

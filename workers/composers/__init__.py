"""Composers: each writes one outgoing message or event, in a fresh worker."""

"""Drivers: each speaks one protocol, in a fresh worker that can use one handle."""

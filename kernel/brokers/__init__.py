"""Brokers touch files and the network. Each takes a permit, and reaches only what that names.

None can import a call, a session or the kernel, and `make lint` holds them to that.
"""

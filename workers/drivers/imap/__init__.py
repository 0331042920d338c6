"""The IMAP driver. The kernel logs in and relays, so it is trusted for one mailbox and never has the password.

It has three entries: `tools` serves a tool, `outgoing` the kernel while it sends, and `owner` undo and doctor.
"""

"""The chat channel: the owner gives tasks, gets answers and answers held calls from a phone.

`matrix` and `telegram` are the two `Messenger`s. `service` runs loops over one stored `State`: `listening` takes
messages in, `working` runs tasks, `answering` shows and answers held calls, `reporting` says how runs ended, and
`sending` empties the outbox.
"""

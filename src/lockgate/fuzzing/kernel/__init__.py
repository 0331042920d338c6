"""`lockgate fuzz kernel`: takes over one of a scratch kernel's processes at a time, and checks the invariants.

The kernel and its processes are the real ones, but each channel between them passes through the fuzzer (`tap`,
`channels`). A case starts ordinary work (`scenes`), waits until one process is at a chosen point, and then speaks in
its place (`conversation`): a seeded script, and then an ending. `oracles` and `handle_model` judge what happened.
"""
